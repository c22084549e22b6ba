"""Sends what Polars, pandas, pyarrow and DuckDB write through `weir shuffle`."""

import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from files_values import FORMATS, Refused, check, read, shuffle
from polars.testing import assert_frame_equal

N = 600
LEVELS = ["low", "mid", "unused", "high"]


def cycle(*values):
    return [values[i % len(values)] for i in range(N)]


def polars_files():
    frame = pl.DataFrame(
        {
            "id": range(N),
            "text": cycle("short", 'longer than a view, with "quotes"\nand lines', None, "é"),
            "kind": pl.Series(cycle("zebra", "a category with a long name", None), dtype=pl.Categorical),
            "level": pl.Series(cycle("high", "low", None, "mid", "low"), dtype=pl.Enum(LEVELS)),
            "levels": pl.Series(cycle(["mid", "low"], None, []), dtype=pl.List(pl.Enum(LEVELS))),
            "local": cycle(datetime(2024, 3, 1, 2, 3, 4, 5), None),
            "zoned": pl.Series(cycle(datetime(1950, 7, 1), None)).dt.replace_time_zone("Asia/Tokyo"),
            "day": cycle(date(1949, 1, 31), None),
            "clock": cycle(time(1, 2, 3), None),
            "took": cycle(timedelta(seconds=1.5), None),
            "price": cycle(Decimal("-1.25"), None),
            "tags": cycle(["a", None], [], None),
            "point": cycle({"x": 1.5, "name": "p"}, None),
            "pair": pl.Series(cycle([1, 2], [3, 4]), dtype=pl.Array(pl.UInt8, 2)),
            "nothing": cycle(None),
        }
    )
    frame.write_ipc("polars.arrow")
    frame.write_ipc_stream("polars.arrows")
    frame.write_parquet("polars.parquet", row_group_size=250)
    readers = {"arrow": pl.read_ipc, "arrows": pl.read_ipc_stream, "parquet": pl.read_parquet}
    for source in readers:
        for form in FORMATS:
            parts = shuffle([f"polars.{source}"], form, "--by", "id")
            if form == "csv":
                check(parts, frame.to_arrow(), f"Polars' {source} as CSV")
                ids = [pl.read_csv(part)["id"] for part in parts]
            else:
                frames = list(map(readers[form], parts))
                assert_frame_equal(pl.concat(frames).sort("id"), frame)
                ids = [part["id"] for part in frames]
            assert all(part.is_sorted() for part in ids), (source, form)


def pandas_files():
    frame = pd.DataFrame(
        {
            "id": range(N),
            "text": cycle("a", None, "b"),
            "level": pd.Categorical(cycle("high", None, "low", "mid"), LEVELS, ordered=True),
            "kind": pd.Categorical(cycle("zebra", "ant")),
            "local": pd.date_range("2024-01-01", periods=N, freq="1001ns"),
            "zoned": pd.date_range("2024-03-30", periods=N, freq="h", tz="Europe/Oslo"),
            "count": pd.array(cycle(2**62 + 1, None), dtype="Int64"),
        }
    )
    frame.to_feather("pandas.arrow")
    frame.to_parquet("pandas.parquet")
    for source in "pandas.arrow", "pandas.parquet":
        for form in FORMATS:
            parts = shuffle([source], form, "--by", "id")
            check(parts, read(source), f"{source} as {form}")
            if form == "csv":
                continue
            for part in parts:
                got = read(part).to_pandas()
                assert got["id"].is_monotonic_increasing and got["level"].cat.ordered
                assert list(got["level"].cat.categories) == LEVELS, (source, form)
                want = frame.loc[got["id"]].reset_index(drop=True)
                pd.testing.assert_frame_equal(got, want, check_categorical=False)


def categories(name, words, ordered=False):
    column = pa.DictionaryArray.from_arrays(pa.array(range(len(words)), pa.int8()), words, ordered=ordered)
    table = pa.table({"word": column, "words": pa.ListArray.from_arrays(range(len(words) + 1), column)})
    with pa.ipc.new_stream(name, table.schema) as writer:
        writer.write(table)
    return table


def narrow_dictionaries_of_three_producers():
    for ordered in False, True:
        tables = {name: categories(name, [f"{name}{i}" for i in range(100)], ordered) for name in "abc"}
        want = pa.concat_tables(tables.values())
        for form in FORMATS:
            parts = shuffle(tables, form, "--route", "broadcast", partitions=2)
            for part in parts:
                check([part], want, f"three dictionaries as {form}")


def categories_in_conflicting_orders():
    orders = {"up": LEVELS, "down": LEVELS[::-1]}
    for name, words in orders.items():
        categories(name, words, ordered=True)
    try:
        shuffle(orders, "arrow", partitions=1)
    except Refused as refusal:
        assert 'column "word"' in str(refusal) and "--format arrows" in str(refusal), refusal
    else:
        raise AssertionError("one of two orders was lost")
    file = pq.ParquetFile(shuffle(orders, "parquet", partitions=1)[0])
    got = [file.read_row_group(i)["word"].chunk(0).dictionary.to_pylist() for i in range(2)]
    assert sorted(got) == sorted(orders.values()), got


def parquet_encodings_and_statistics():
    rng, n = random.Random(1), 12_000

    def column(make, kind):
        return pa.array([None if rng.random() < 0.1 else make() for _ in range(n)], kind)

    table = pa.table(
        {
            "i32": column(lambda: rng.randrange(-(2**31), 2**31), pa.int32()),
            "i64": column(lambda: rng.randrange(-(2**63), 2**63), pa.int64()),
            "u32": column(lambda: rng.randrange(2**32), pa.uint32()),
            "u64": column(lambda: rng.randrange(2**64), pa.uint64()),
            "f64": column(lambda: rng.choice([float("nan"), rng.gauss()]), pa.float64()),
            "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
            "long": column(lambda: rng.randbytes(rng.randrange(120)).hex(), pa.string()),
            "short": column(lambda: "é" * rng.randrange(4), pa.string()),
            "price": column(lambda: Decimal(rng.randrange(-(10**9) + 1, 10**9)) / 100, pa.decimal128(9, 2)),
            "wide": column(lambda: Decimal(rng.randrange(-(10**44), 10**44)), pa.decimal256(45, 0)),
            "at": column(lambda: rng.randrange(-(2**62), 2**62), pa.timestamp("ns")),
            "list": column(lambda: [rng.randrange(9)] * rng.randrange(4), pa.list_(pa.int64())),
        }
    )
    deltas = dict.fromkeys(["i32", "i64", "u32", "u64", "list.list.element"], "DELTA_BINARY_PACKED")
    deltas |= {"long": "DELTA_LENGTH_BYTE_ARRAY", "short": "DELTA_BYTE_ARRAY", "flag": "RLE"}
    deltas |= {"wide": "DELTA_BYTE_ARRAY"}
    split = ["i32", "f64", "price", "list.list.element"]
    for options in (
        {"compression": "gzip", "use_deprecated_int96_timestamps": True, "row_group_size": 5000},
        {"compression": "brotli", "store_decimal_as_integer": True, "store_schema": False},
        {"compression": "zstd", "use_dictionary": False, "column_encoding": deltas},
        {"data_page_version": "2.0", "use_dictionary": False, "use_byte_stream_split": split},
        {
            "data_page_version": "2.0",
            "data_page_size": 3000,
            "compression": "lz4",
            "write_page_checksum": True,
        },
    ):
        pq.write_table(table, "encoded.parquet", **options)
        (part,) = shuffle(["encoded.parquet"], "parquet", partitions=1)
        got = read(part)
        for name in table.schema.names:
            # NaN equals nothing, so floats are compared by their bits.
            bits = pa.int64() if name == "f64" else table[name].type
            assert got[name].combine_chunks().view(bits) == table[name].chunk(0).view(bits), (name, options)

    # Engines skip row groups by these, so wrong ones lose rows.
    group = pq.read_metadata(part).row_group(0)
    for i, name in enumerate(table.schema.names[:-2]):
        stats, ends = group.column(i).statistics, pc.min_max(table[name]).as_py()
        assert (stats.min, stats.max) == (ends["min"], ends["max"]), (name, stats, ends)
        assert stats.null_count == table[name].null_count and not stats.has_distinct_count, (name, stats)


def own_types_of_duckdb() -> None:
    columns = (
        "uuid() u, '{}'::json j, null n, '1 month 2 days 3.5 seconds'::interval i, timetz '01:02:03+00' t"
    )
    duckdb.sql(f"copy (select {columns} from range(9)) to 'duckdb.parquet' (field_ids 'auto')")
    want = duckdb.read_parquet("duckdb.parquet")
    parts = list(map(str, shuffle(["duckdb.parquet"], "parquet")))
    got = duckdb.read_parquet(parts)
    assert got.types == want.types and sorted(got.fetchall()) == sorted(want.fetchall())
    ids = duckdb.sql(f"select field_id from parquet_schema('{parts[0]}')").fetchall()
    assert ids == [(None,), (0,), (1,), (2,), (3,), (4,)], ids
    (part,) = shuffle(["duckdb.parquet"], "arrow", partitions=1)
    assert read(part)["i"][0].as_py() == pa.MonthDayNano([1, 2, 3_500_000_000])


def folders_of_three_writers() -> None:
    frame = pl.DataFrame({"id": range(9), "at": datetime(2024, 3, 1), "site": ["a/b c", None, "é"] * 3})
    frame[:3].write_parquet("lake/by=polars", partition_by="site")
    narrow = frame[3:6].select("site", pl.col("at").cast(pl.Datetime("ms")), pl.col("id").cast(pl.Int8))
    pq.write_to_dataset(narrow.to_arrow(), "lake/by=pyarrow", ["site"])
    duckdb.from_arrow(frame[6:].to_arrow()).write_parquet("lake/by=duckdb", partition_by=["site"])
    (part,) = shuffle(["lake"], "arrow", partitions=1)
    want = frame.with_columns(by=pl.Series(["polars"] * 3 + ["pyarrow"] * 3 + ["duckdb"] * 3))
    assert_frame_equal(pl.read_ipc(part).sort("id"), want, check_column_order=False)


def metadata_of_one_input_is_not_given_to_others() -> None:
    for name, levels in ("two", ["low", "high"]), ("three", ["low", "high", "peak"]):
        pl.DataFrame({"level": pl.Series(levels, dtype=pl.Enum(levels))}).write_parquet(name)
    try:
        shuffle(["two", "three"], "parquet")
    except Refused as refusal:
        assert 'column "level" has other Enum categories' in str(refusal), refusal
    else:
        raise AssertionError("a category was lost")
    for start in 1001, 2001:
        pd.DataFrame({"n": range(4)}, pd.RangeIndex(start, start + 4)).to_parquet(f"from{start}")
    for part in shuffle(["from1001", "from2001"], "parquet", "--route", "round-robin", partitions=2):
        assert list(pd.read_parquet(part).index) == [0, 1, 2, 3]


polars_files()
pandas_files()
own_types_of_duckdb()
folders_of_three_writers()
metadata_of_one_input_is_not_given_to_others()
narrow_dictionaries_of_three_producers()
categories_in_conflicting_orders()
parquet_encodings_and_statistics()
