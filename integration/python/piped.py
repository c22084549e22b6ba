"""Pipes tables through weir, and wants the empty batch that ends the stream to change nothing."""

import io
import subprocess

import duckdb
import polars as pl
import pyarrow as pa


def through_weir(table):
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    subprocess.run(["weir", "send", "x", "--force"], input=stream.getvalue(), check=True)
    subprocess.run("weir recv x | weir send y --force", shell=True, check=True)
    return subprocess.check_output(["weir", "recv", "y"])


frame = pl.DataFrame(
    {
        "level": pl.Series(["high", None, "low"], dtype=pl.Enum(["low", "mid", "high"])),
        "kind": pl.Series(["b", "a", "b"], dtype=pl.Categorical),
        "tags": [["a text too long for its view"], [], None],
    }
)
for want in frame, frame.clear():
    piped = through_weir(want.to_arrow(compat_level=pl.CompatLevel.newest()))
    got = pl.read_ipc_stream(io.BytesIO(piped))
    assert got.equals(want) and got.schema == want.schema, got
    pa.ipc.open_stream(piped).read_all().validate(full=True)
    assert duckdb.from_arrow(pa.ipc.open_stream(piped)).fetchall() == want.rows()

levels = ["low", "mid", "high"]
ordered = pa.DictionaryArray.from_arrays([2, 0], levels, ordered=True)
column = pa.ipc.open_stream(through_weir(pa.table({"level": ordered}))).read_pandas()["level"]
assert list(column.cat.categories) == levels and list(column) == ["high", "low"], column
