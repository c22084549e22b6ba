"""Times DoGet of the exchange x from a gateway, and of the file that it came from, from a pyarrow server.

The arguments are the gateway's address and the file. It prints the median MB/s of each.
With the file alone, it is that server.
"""

import statistics
import subprocess
import sys
import time

import pyarrow as pa
from pyarrow import flight


class MappedFile(flight.FlightServerBase):
    def __init__(self, path: str) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.table = pa.ipc.open_file(pa.memory_map(path)).read_all()

    def do_get(self, context: flight.ServerCallContext, ticket: flight.Ticket) -> flight.RecordBatchStream:
        return flight.RecordBatchStream(self.table)


def rate(client: flight.FlightClient, ticket: flight.Ticket, want: pa.Table) -> float:
    start = time.perf_counter()
    rows = sum(chunk.data.num_rows for chunk in client.do_get(ticket))
    assert rows == want.num_rows
    return float(want.nbytes / 1e6 / (time.perf_counter() - start))


def race(address: str, path: str) -> None:
    want = pa.ipc.open_file(pa.memory_map(path)).read_all()
    gateway = flight.connect(address)
    ticket = gateway.get_flight_info(flight.FlightDescriptor.for_path("x")).endpoints[0].ticket
    with subprocess.Popen(
        [sys.executable, __file__, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        assert server.stdout
        peer = flight.connect(f"grpc://127.0.0.1:{int(server.stdout.readline())}")
        rounds = [[rate(client, ticket, want) for client in (gateway, peer)] for _ in range(8)]
    print(*map(statistics.median, zip(*rounds[1:], strict=True)))  # the first round warms both up


if len(sys.argv) == 3:
    race(sys.argv[1], sys.argv[2])
else:
    with MappedFile(sys.argv[1]) as mapped:
        print(mapped.port, flush=True)
        sys.stdin.read()
