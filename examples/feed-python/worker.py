"""Keeps the totals of one partition of "feed" in totals-PARTITION.duckdb. It may be killed at any moment.

python worker.py PARTITION [--gateway URL]
"""

import argparse
import json
import sys
import time

import duckdb
import pyarrow as pa
from pyarrow import flight

TABLES = """
    CREATE TABLE IF NOT EXISTS totals (device BIGINT PRIMARY KEY, count BIGINT, total BIGINT);
    CREATE TABLE IF NOT EXISTS progress AS SELECT '' AS cursor;
"""
ADD = """
    INSERT INTO totals SELECT device, count(*), sum(value) FROM readings GROUP BY device
    ON CONFLICT DO UPDATE SET count = count + excluded.count, total = total + excluded.total
"""


def show_progress(client: flight.FlightClient, cursor: str) -> None:
    """Only so that 'weir info feed' shows the lag. The cursor that counts is in the database."""
    body = json.dumps({"name": "feed", "reader": "totals", "cursor": cursor})
    list(client.do_action(("save-cursor", body.encode())))


def work(gateway: str, partition: int, db: duckdb.DuckDBPyConnection) -> None:
    [(cursor,)] = db.sql("FROM progress").fetchall()
    with flight.connect(gateway) as client:
        while True:
            if cursor:
                show_progress(client, cursor)
            # This takes all that has been committed since, and waits if there is nothing.
            path = flight.FlightDescriptor.for_path(
                "feed", f"partition={partition}", f"from={cursor}", "wait=1h"
            )
            chunks = list(client.do_get(client.get_flight_info(path).endpoints[0].ticket))
            if chunks:
                cursor = chunks[-1].app_metadata.to_pybytes().decode()
                rows = pa.concat_batches([chunk.data for chunk in chunks])
                # The totals and the cursor change together or not at all, so each row counts once.
                db.begin().register("readings", rows).execute(ADD)
                db.execute("UPDATE progress SET cursor = ?", [cursor]).commit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("partition", type=int, choices=range(4))
    parser.add_argument("--gateway", default="grpc://127.0.0.1:8815")
    args = parser.parse_args()
    database = duckdb.connect(f"totals-{args.partition}.duckdb", config={"threads": 1}).execute(TABLES)
    while True:
        try:
            work(args.gateway, args.partition, database)
        except flight.FlightUnavailableError as error:
            print("waiting for the gateway:", error, file=sys.stderr)
            time.sleep(0.5)
