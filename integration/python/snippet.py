"""Runs the snippet on stdin, and compares the table that it leaves with weather.csv."""

import sys

import polars as pl
from pyarrow import csv


def ordered(table):
    return table.sort_by([("origin", "ascending"), ("time_hour", "ascending")])


names = {}
exec(sys.stdin.read(), names)
got = names["table"]
if isinstance(got, pl.DataFrame):
    got = got.to_arrow()
got.validate(full=True)
want = csv.read_csv("weather.csv")
assert ordered(got.cast(want.schema)).equals(ordered(want)), "the rows differ"
print(got.num_rows)
