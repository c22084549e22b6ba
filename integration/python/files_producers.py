"""Has producers of several writers share a stored exchange. The argument is the gateway's Flight address."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import polars as pl
import pyarrow as pa
from pyarrow import flight

client = flight.connect(sys.argv[1])
path = flight.FlightDescriptor.for_path


def put(name: str, producer: int, table: pa.Table) -> list[str]:
    """Returns the notices."""
    writer, answers = client.do_put(path(name, "producers=2", f"producer={producer}"), table.schema)
    with writer:
        writer.write(table)
        writer.write_metadata(b"commit")
        answer = answers.read()
    return json.loads(answer.to_pybytes()).get("notices", [])


def get(name: str) -> pa.Table:
    return client.do_get(client.get_flight_info(path(name)).endpoints[0].ticket).read_all()


# Either may be the first.
at = datetime(2024, 3, 1, 2, 3, 4)
tables = [
    pl.DataFrame({"n": [0], "s": "longer than a view holds", "at": at}).to_arrow(),
    pa.table({"at": pa.array([at], pa.timestamp("ns")), "s": ["b"], "n": pa.array([1], pa.int8())}),
]
with ThreadPoolExecutor(2) as pool:
    notices = list(pool.map(put, ["together"] * 2, [0, 1], tables))
assert sorted(map(len, notices)) == [0, 3], notices
assert get("together").sort_by("n").to_pylist() == [table.to_pylist()[0] for table in tables]

levels = [
    pl.DataFrame({"level": pl.Series(names, dtype=pl.Enum(names))}).to_arrow()
    for names in (["low", "high"], ["low", "high", "peak"])
]
put("levels", 0, levels[0])
try:
    put("levels", 1, levels[1])
except pa.ArrowException as error:
    assert 'column "level" has other Enum categories' in str(error), error
else:
    raise AssertionError("a category was lost")

index = {"kind": "range", "name": "id", "start": 1001, "stop": 1002, "step": 1}
labelled = pa.table({"n": [1]}, metadata={"pandas": json.dumps({"index_columns": [index], "columns": []})})
assert all('index "id" was left out' in put("labelled", i, labelled)[0] for i in range(2))
assert get("labelled").schema.pandas_metadata["index_columns"] == []
