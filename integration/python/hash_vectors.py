"""Checks examples/hashing.py against the vectors in the docs, and against the partitions in a folder."""

import re
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

root = Path(__file__).parents[2]
sys.dont_write_bytecode = True
sys.path.append(str(root / "examples"))
from hashing import hash_key, partition  # noqa: E402

PARSERS = {
    "null": lambda _: None,
    "bool": lambda text: text == "true",
    "int": int,
    "float": float,
    "text": str,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
}

vectors = re.findall(
    r"\| (`.*`) \| (\d+) \| `(\w{16})` \| (\d+) \|", (root / "docs/hashing.md").read_text("utf-8")
)
for cells, seed, want, place in vectors:
    key = [PARSERS[kind](text) for kind, text in re.findall(r"`(\w+) ?([^`]*)`", cells)]
    assert (hash_key(key, int(seed)), partition(key, int(seed))) == (int(want, 16), int(place)), cells

parts = sorted(Path(sys.argv[1]).iterdir())
rows = 0
for number, path in enumerate(parts):
    for row in pa.ipc.open_file(path).read_all().select(sys.argv[2:]).to_pylist():
        assert partition(row.values(), len(parts)) == number, row
        rows += 1
print(len(vectors), "vectors", rows, "rows")
