"""Keeps the totals of one partition of "feed" in totals-PARTITION.duckdb. It may be killed at any moment.

python worker.py PARTITION [--gateway URL]
"""

import argparse
import json
import sys
import time

import duckdb
from pyarrow import flight

TABLES = """
    CREATE TABLE IF NOT EXISTS totals (device BIGINT PRIMARY KEY, readings BIGINT, total BIGINT);
    CREATE TABLE IF NOT EXISTS progress AS SELECT '' AS cursor;
"""
ADD = """
    INSERT INTO totals SELECT device, count(*), sum(value) FROM batch GROUP BY device
    ON CONFLICT DO UPDATE SET readings = readings + excluded.readings, total = total + excluded.total
"""


def show_progress(client: flight.FlightClient, cursor: str) -> None:
    """Only so that 'weir info feed' shows the lag. The cursor that counts is in the database."""
    body = json.dumps({"name": "feed", "reader": "totals", "cursor": cursor})
    list(client.do_action(("save-cursor", body.encode())))


def work(gateway: str, partition: int, db: duckdb.DuckDBPyConnection) -> None:
    [(cursor,)] = db.sql("FROM progress").fetchall()
    options = [f"partition={partition}", f"from={cursor}", "follow", "wait=1h"]
    with flight.connect(gateway) as client:
        info = client.get_flight_info(flight.FlightDescriptor.for_path("feed", *options))
        if cursor:
            show_progress(client, cursor)
        for chunk in client.do_get(info.endpoints[0].ticket):
            cursor = chunk.app_metadata.to_pybytes().decode()
            # The totals and the cursor change together or not at all, so each row counts once.
            db.begin().register("batch", chunk.data).execute(ADD)
            db.execute("UPDATE progress SET cursor = ?", [cursor]).commit()
            show_progress(client, cursor)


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
