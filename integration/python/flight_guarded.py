"""Tries a gateway that has TLS and a token. The argument is its address."""

import os
import sys
from pathlib import Path

import pyarrow as pa
from pyarrow import flight

client = flight.connect(sys.argv[1], tls_root_certs=Path("ca.pem").read_bytes())
path = flight.FlightDescriptor.for_path
token = os.environ["WEIR_GATEWAY_TOKEN"]
table = pa.table({"n": range(1_000_000)})


def bearing(text):
    return flight.FlightCallOptions(headers=[(b"authorization", text.encode())])


def put(options, *descriptor):
    writer, _ = client.do_put(path(*descriptor), table.schema, options)
    with writer:
        writer.write_table(table)
        writer.write_metadata(b"commit")


def fails(kind, text, call, *args):
    try:
        call(*args)
    except kind as error:
        assert text in str(error) and token not in str(error), str(error)[:500]
    else:
        raise AssertionError(f"a call that should say {text} succeeded")


good = bearing("Bearer " + token)
put(good, "t")
ticket = client.get_flight_info(path("t"), good).endpoints[0].ticket

for bad in None, bearing("Bearer " + token[:-1]), bearing("Basic " + token):
    for call in (
        lambda o: list(client.list_flights(options=o)),
        lambda o: client.get_flight_info(path("t"), o),
        lambda o: client.do_get(ticket, o).read_all(),
        lambda o: client.list_actions(o),
        lambda o: put(o, "t", "force"),
    ):
        fails(flight.FlightUnauthenticatedError, "Bearer TOKEN", call, bad)
    fails(OSError, "Bearer TOKEN", client.get_schema, path("t"), bad)  # pyarrow's own choice

huge = "x" * 65_537
padded = flight.FlightCallOptions(headers=[*good.headers, (b"padding", huge.encode())])
fails(pa.ArrowInvalid, "limit is 64 KiB", client.get_flight_info, path(huge), good)
fails(pa.ArrowInvalid, "limit is 64 KiB", put, good, "u", "by=" + huge)
fails(pa.ArrowInvalid, "limit is 64 KiB", client.do_get, flight.Ticket(huge), good)
fails(flight.FlightError, "", client.get_flight_info, path("t"), padded)

plain = flight.connect(sys.argv[1].replace("+tls", ""))
fails(flight.FlightUnavailableError, "", plain.get_flight_info, path("t"), good)
assert client.do_get(ticket, good).read_all().equals(table)
