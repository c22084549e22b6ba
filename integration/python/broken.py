"""Wants every client to raise on the Arrow stream on stdin. Says when it has its first rows."""

import io
import os
import sys

import duckdb
import polars as pl
import pyarrow as pa


class Recorded(io.RawIOBase):
    """Standard input, keeping what was read for the other clients."""

    content = b""

    def readable(self):
        return True

    def read(self, size=-1):
        chunk = sys.stdin.buffer.read(size)
        self.content += chunk
        return chunk


def with_pyarrow():
    for _ in pa.ipc.open_stream(stdin):
        print("rows", flush=True)


def with_polars():
    pl.read_ipc_stream(io.BytesIO(stdin.content))


def with_duckdb():
    duckdb.from_arrow(pa.ipc.open_stream(stdin.content)).count("*").fetchall()


stdin = Recorded()
for read in with_pyarrow, with_polars, with_duckdb:
    try:
        read()
    except (OSError, pa.ArrowException, pl.exceptions.PolarsError, duckdb.Error):
        continue
    sys.exit(f"{read.__name__} took a broken stream for a table")

# After an error, threads of the clients may still hold Python's buffers. Freeing one
# while the interpreter shuts down aborts the process.
os._exit(0)
