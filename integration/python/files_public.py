"""Sends each file named on the command line through `weir shuffle`, in every format."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.csv
from files_values import FORMATS, Refused, check, read, shuffle

# What the refusal has to name. A file that is not here must pass.
UNREADABLE = {
    "int96_from_spark.parquet": ['column "a"', "INT96", "9999"],
    "unknown-logical-type.parquet": ['column "column with unknown type"', "unknown Parquet logical type"],
}
NOT_FOR_PARQUET = {
    "generated_union.stream": ['column "sparse_1"', "sparse_union"],
    "generated_interval.stream": ['column "f5"', "month_interval"],
    "generated_interval_mdn.stream": ['column "f1"', "month_day_nano_interval"],
}


def attempt(case):
    path, form = case
    try:
        return shuffle([path], form, "--raw-csv")
    except Refused as refusal:
        return refusal


paths = list(map(Path, sys.argv[1:]))
cases = [(path, form) for path in paths for form in (FORMATS[:1] if path.name in UNREADABLE else FORMATS)]
counts = Counter()
with ThreadPoolExecutor(4) as pool:
    for (path, form), result in zip(cases, pool.map(attempt, cases), strict=True):
        what = f"{path.name} as {form}"
        reasons = UNREADABLE.get(path.name) or form == "parquet" and NOT_FOR_PARQUET.get(path.name)
        if reasons:
            assert isinstance(result, Refused) and all(r in str(result) for r in reasons), f"{what}: {result}"
        else:
            assert not isinstance(result, Refused), f"{what}: {result}"
            want = pyarrow.csv.read_csv(path) if path.suffix == ".csv" else read(path)
            check(result, want, what)
            if form == "arrows" and path.parent.name == "arrow":
                assert read(result[1]).schema.equals(want.schema, check_metadata=True), what
            if form == "parquet" and path.stem in ("generated_decimal32", "generated_decimal64"):
                # The footer keeps the width, for pyarrow and for Weir.
                assert read(result[1]).schema.equals(want.schema), what
                again = shuffle(result, "arrows")
                check(again, want, what)
                assert read(again[1]).schema.equals(want.schema), what
        counts[path.parent.name, form, "refused" if reasons else "equal"] += 1
for key, count in sorted(counts.items()):
    print(*key, count)
