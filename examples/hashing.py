"""Weir's hash, as docs/hashing.md defines it. It needs the package xxhash."""

import math
import struct
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from xxhash import xxh3_64_intdigest

Value = int | float | str | bytes | Decimal | date | datetime | None

GAMMA = 0x9E3779B97F4A7C15
MASK = 2**64 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def mix(x: int) -> int:
    x = (x + GAMMA) & MASK
    x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9) & MASK
    x = ((x ^ x >> 27) * 0x94D049BB133111EB) & MASK
    return x ^ x >> 31


def word(value: Value) -> int:
    match value:
        case None:
            return GAMMA
        case int():
            return value & MASK
        case float() if math.isnan(value):
            return 0x7FF8000000000000
        case float():
            return int.from_bytes(struct.pack(">d", value or 0.0))
        case str():
            return xxh3_64_intdigest(value.encode())
        case bytes():
            return xxh3_64_intdigest(value)
        case Decimal():
            sign, digits, exponent = value.as_tuple()
            short = "".join(map(str, digits)).rstrip("0")
            return word(f"{'-' * sign}{short}e{int(exponent) + len(digits) - len(short)}" if short else "0e0")
        case datetime():
            return word(
                (value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000
            )
        case date():
            return word(datetime(value.year, value.month, value.day))


def hash_key(key: Iterable[Value], seed: int) -> int:
    result = mix(seed)
    for value in key:
        result = mix(result ^ word(value))
    return result


def partition(key: Iterable[Value], partitions: int) -> int:
    """Return the partition of a key under the default seed."""
    return (hash_key(key, partitions) >> 32) * partitions >> 32
