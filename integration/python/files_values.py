"""Reads what `weir shuffle` wrote with pyarrow, and compares it by value."""

import csv
import json
import subprocess
import tempfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

FORMATS = "arrow", "arrows", "parquet", "csv"
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
INTERVALS = {"month_interval": pa.int32(), "day_time_interval": pa.int64()}


class Refused(Exception):
    """Weir failed as it should: with one line, and no output."""


def shuffle(paths, form, *flags, partitions=3):
    """Returns the partitions' files."""
    out = Path(tempfile.mkdtemp(dir=".")) / "out"
    command = ["weir", "shuffle", *paths, "--out", out, "--format", form, "--json", *flags]
    run = subprocess.run([*command, "--partitions", str(partitions)], capture_output=True, text=True)
    if run.returncode == 1 and run.stderr.count("\n") == 1 and not out.exists():
        raise Refused(run.stderr)
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    if report["rows"] >= partitions > 1:
        assert any(c["type"] == "nats" and c["rows"] for c in report["channels"]), report
    return sorted(out.iterdir())


def read(path):
    with open(path, "rb") as file:
        head = file.read(4)
    if head == b"PAR1":
        # pyarrow cannot read a nested dictionary across row groups.
        file = pq.ParquetFile(path)
        return pa.concat_tables(list(map(file.read_row_group, range(file.num_row_groups))) or [file.read()])
    return (pa.ipc.open_file if head == b"ARRO" else pa.ipc.open_stream)(path).read_all()


def read_csv(path, schema):
    """Reads cells as the types that they were written from. Bytes and nested values stay text."""
    with open(path, newline="", encoding="utf-8") as file:
        assert next(csv.reader(file)) == schema.names
    names = [str(i) for i in range(len(schema))]
    types = {name: as_csv(field.type) for name, field in zip(names, schema, strict=True)}
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=names, skip_rows_after_names=1),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
    )


def as_csv(kind):
    if is_encoded(kind):
        return as_csv(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return as_csv(kind.storage_type)
    if (
        is_nanosecond_time(kind)
        or (pa.types.is_decimal(kind) and not pa.types.is_decimal128(kind))
        or "interval" in str(kind)
        or "binary" in str(kind)
    ):
        return pa.string()
    return pa.string() if pa.types.is_nested(kind) or "string" in str(kind) else kind


def is_nanosecond_time(kind):
    """pyarrow's CSV reader fails on the earliest of these."""
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def values(array):
    """Spells out an array in the same way for any layout and unit."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return values(array.storage)
    if pa.types.is_struct(kind):  # whose fields may share a name
        structs = zip(*map(values, array.flatten()), strict=True)
        return [list(s) if ok else None for s, ok in zip(structs, values(array.is_valid()), strict=True)]
    if pa.types.is_temporal(kind) and "interval" not in str(kind):
        unit = {"date32[day]": 86400 * 10**9, "date64[ms]": 10**6}.get(str(kind)) or NANOSECONDS[kind.unit]
        counts = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        return [None if n is None else n * unit for n in counts]
    return (
        list(map(unnamed, array.to_pylist()))
        if pa.types.is_nested(kind) or is_encoded(kind)
        else array.to_pylist()
    )


def unnamed(value):
    if isinstance(value, dict):
        value = list(value.values())
    return list(map(unnamed, value)) if isinstance(value, list | tuple) else value


def is_encoded(kind):
    return pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)


def rows(table):
    # pyarrow has no Python class for two of the intervals.
    plain = pa.schema(f.with_type(INTERVALS.get(str(f.type), f.type)) for f in table.schema)
    for batch in table.to_batches():
        if plain != table.schema:
            batch = pa.RecordBatch._import_from_c_capsule(
                plain.__arrow_c_schema__(), batch.__arrow_c_array__()[1]
            )
        yield from zip(*map(values, batch.columns), strict=True)


def parsed(cell, kind, nested=False):
    """Reads what pyarrow's CSV reader left as text, into the form that `values` gives."""
    if cell is None:
        return None
    if is_encoded(kind):
        return parsed(cell, kind.value_type, nested)
    if isinstance(kind, pa.BaseExtensionType):
        return parsed(cell, kind.storage_type, nested)
    if pa.types.is_union(kind):
        return from_union(cell)
    if pa.types.is_nested(kind) or "interval" in str(kind):
        return from_json(cell if nested else json.loads(cell, object_pairs_hook=members), kind)
    if "binary" in str(kind):
        return bytes.fromhex(cell.removeprefix("0x"))
    if is_nanosecond_time(kind):
        return int(np.datetime64(cell.removesuffix("Z"), "ns").view("int64"))
    if pa.types.is_decimal(kind):
        return Decimal(cell)
    return pa.scalar(cell, kind).as_py() if pa.types.is_floating(kind) else cell


def from_union(cell):
    """Only its spelling tells which member a cell is of."""
    if cell.startswith("0x"):
        return parsed(cell, pa.binary())
    try:
        return json.loads(cell, parse_float=lambda text: parsed(float(text), pa.float32()))
    except json.JSONDecodeError:
        return cell


def members(pairs):
    return [value for _, value in pairs]


def from_json(value, kind):
    if str(kind) == "month_interval":
        return value
    if str(kind) == "day_time_interval":
        return value[0] % 2**32 + (value[1] << 32)
    if "interval" in str(kind):
        return pa.MonthDayNano(value)
    if pa.types.is_struct(kind):
        return [parsed(item, field.type, True) for item, field in zip(value, kind, strict=True)]
    if pa.types.is_map(kind):
        return [[parsed(k, kind.key_type, True), parsed(v, kind.item_type, True)] for k, v in value]
    return [parsed(item, kind.value_type, True) for item in value]


def same(got, want, what):
    got, want = Counter(map(repr, got)), Counter(map(repr, want))
    assert got == want, f"{what}: has {list(got - want)[:1]}, lacks {list(want - got)[:1]}"


def check(parts, want, what):
    """Wants the partitions to have the rows of a table between them."""
    if parts[0].suffix == ".csv":
        return check_csv(parts, want, what)
    tables = list(map(read, parts))
    for table in tables:
        table.validate()
        assert table.schema.names == want.schema.names, what
    same([row for table in tables for row in rows(table)], rows(want), what)


def check_csv(parts, want, what):
    got = [list(row) for part in parts for row in rows(read_csv(part, want.schema))]
    for i, kind in enumerate(want.schema.types):
        for row in got if as_csv(kind) != kind else ():
            row[i] = parsed(row[i], kind)
    # CSV has one spelling for a null and an empty string.
    same(got, [[None if value == "" else value for value in row] for row in rows(want)], what)
