"""Follows an exchange over Flight, and wants it to fail. Says when it has its first rows."""

import sys

import pyarrow as pa
from pyarrow import flight

client = flight.connect(sys.argv[1])
info = client.get_flight_info(flight.FlightDescriptor.for_path(sys.argv[2], "follow"))
try:
    for _ in client.do_get(info.endpoints[0].ticket):
        print("rows", flush=True)
except pa.ArrowException as error:
    assert "silent" in str(error), error
else:
    sys.exit("it ended cleanly")
