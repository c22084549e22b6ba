"""Wants each file NAME.FROM.arrows in a folder to equal the stream NAME in another, from that row on."""

import sys
from pathlib import Path

import pyarrow as pa

paths = sorted(Path(sys.argv[1]).iterdir())
for path in paths:
    name, start, _ = path.name.rsplit(".", 2)
    original = pa.ipc.open_stream(Path(sys.argv[2]) / name)
    want = pa.Table.from_batches([batch.slice(int(start)) for batch in original], original.schema)
    got = pa.ipc.open_stream(path).read_all()
    got.validate()
    assert got.schema.equals(want.schema, check_metadata=True), path
    for a, b in zip(got.columns, want.columns, strict=True):
        # Dictionaries that were cut down are equal in value only.
        assert (
            a.equals(b)
            or "dict" in str(getattr(a.type, "storage_type", a.type)) + name
            and a.to_pylist() == b.to_pylist()
        ), (path, a.type)
print(len(paths), "files")
