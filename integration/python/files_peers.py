"""Writes a table like TPC-H's lineitem, or splits it as `weir shuffle` does, with DuckDB or Polars.

files_peers.py make ROWS
files_peers.py duckdb|polars INPUT FORMAT PARTITIONS FOLDER
"""

import sys
import time
from pathlib import Path

import duckdb
import polars as pl

WORDS = """furiously quickly carefully blithely slyly final regular special pending express ironic bold
even silent unusual packages requests accounts deposits foxes ideas theodolites instructions
dependencies excuses platelets asymptotes sleep wake are cajole haggle nag use boost about above
according across after against along among the""".split()


def make(rows: int) -> None:
    def word(salt: int) -> str:
        return f"{WORDS}[1 + (hash(i * 16 + {salt}) % {len(WORDS)})::int]"

    def below(limit: int, salt: int) -> str:
        return f"(hash(i * 16 + {salt}) % {limit})::bigint"

    table = duckdb.sql(f"""
        select i // 4 as orderkey, {below(200_000, 0)} as partkey, {below(10_000, 1)} as suppkey,
            1 + {below(50, 2)} as quantity, (90_000 + {below(10_000_000, 3)}) / 100 as price,
            {below(11, 4)} / 100 as discount, {below(9, 5)} / 100 as tax,
            ['A', 'N', 'R'][1 + {below(3, 6)}] as returnflag,
            date '1992-01-02' + {below(2526, 7)}::int as shipdate,
            ['AIR', 'FOB', 'MAIL', 'RAIL', 'REG AIR', 'SHIP', 'TRUCK'][1 + {below(7, 8)}] as shipmode,
            concat_ws(' ', {", ".join(map(word, range(9, 13)))}) as comment
        from range({rows}) t(i)""")
    table.write_parquet("lineitem.parquet")
    table.write_csv("lineitem.csv")
    pl.read_parquet("lineitem.parquet").write_ipc("lineitem.arrow", compat_level=pl.CompatLevel.oldest())


def with_duckdb(source: str, form: str, partitions: int, out: Path) -> None:
    duckdb.sql(f"""copy (select *, hash(orderkey) % {partitions} as part from '{source}')
        to '{out}' (format {form}, partition_by part)""")


def with_polars(source: str, form: str, partitions: int, out: Path) -> None:
    if source.endswith(".csv"):
        frame = pl.read_csv(source, try_parse_dates=True)
    else:
        frame = pl.read_parquet(source) if source.endswith(".parquet") else pl.read_ipc(source)
    out.mkdir()
    keyed = frame.with_columns(part=pl.col("orderkey").hash() % partitions)
    for i, part in enumerate(keyed.partition_by("part", include_key=False)):
        if form == "parquet":
            part.write_parquet(out / f"{i}.parquet", compression="snappy")  # as the other two use
        else:
            part.write_ipc(out / f"{i}.arrow")


if sys.argv[1] == "make":
    make(int(sys.argv[2]))
else:
    split = {"duckdb": with_duckdb, "polars": with_polars}[sys.argv[1]]
    start = time.perf_counter()  # so that starting Python does not count
    split(sys.argv[2], sys.argv[3], int(sys.argv[4]), Path(sys.argv[5]))
    print(time.perf_counter() - start)
