"""Sends sensor readings into the continuous exchange "feed". It may be killed at any moment.

python producer.py INDEX [--gateway URL] [--readings N]
"""

import argparse
import json
import sys
import time

import pyarrow as pa
from pyarrow import flight

SCHEMA = pa.schema([("device", pa.int64()), ("value", pa.int64())])
BATCH = 500


def readings(producer: int, start: int, stop: int) -> pa.RecordBatch:
    """Stands for an input that can be read again from any offset, such as a log."""
    numbers = range(start, stop)
    devices = [(n * 7 + producer) % 100 for n in numbers]
    return pa.record_batch([devices, [n * n % 1009 + producer for n in numbers]], schema=SCHEMA)


def produce(gateway: str, producer: int, total: int) -> None:
    options = ["continuous", "retain=1m", "by=device", "partitions=4", "producers=3", f"producer={producer}"]
    with flight.connect(gateway) as client:
        writer, answers = client.do_put(flight.FlightDescriptor.for_path("feed", *options), SCHEMA)
        with writer:
            # By now any earlier run is shut out, so this is where the committed rows end.
            writer.write_metadata(b"position")
            answer = answers.read()
            if answer is None:  # the call has failed, and closing it says why
                return
            offset = int(json.loads(answer.to_pybytes())["position"] or 0)
            while offset < total:
                stop = min(offset + BATCH, total)
                writer.write_with_metadata(readings(producer, offset, stop), f"commit={stop}".encode())
                offset = stop
                time.sleep(0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("index", type=int, choices=range(3))
    parser.add_argument("--gateway", default="grpc://127.0.0.1:8815")
    parser.add_argument("--readings", type=int, default=sys.maxsize)
    args = parser.parse_args()
    while True:
        try:
            produce(args.gateway, args.index, args.readings)
            break
        except flight.FlightUnavailableError as error:
            print("waiting for the gateway:", error, file=sys.stderr)
            time.sleep(0.5)
