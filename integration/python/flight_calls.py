"""Tries the gateway's Flight calls, good and bad. The argument is its address."""

import json
import sys
import time

import pyarrow as pa
from pyarrow import flight

client = flight.connect(sys.argv[1])
path = flight.FlightDescriptor.for_path
table = pa.table(
    {
        "k": pa.array(["a", "b", None, "a"]).dictionary_encode(),
        "v": pa.array([[1], [], None, [2, 3]]),
    },
    metadata={"made": "here"},
)


def put(*descriptor, rows=table, commit=True):
    writer, answers = client.do_put(path(*descriptor), rows.schema)
    with writer:
        writer.write_table(rows)
        if commit:
            writer.write_metadata(b"commit")
            answer = answers.read()
            return answer and json.loads(answer.to_pybytes())
        # Leave only once the rows are in the store.
        while not list(client.list_flights()):
            time.sleep(0.01)
        followed = client.do_get(client.get_flight_info(path("t", "follow")).endpoints[0].ticket)
        followed.read_chunk()
        followed.cancel()


def get(*descriptor):
    endpoints = client.get_flight_info(path(*descriptor)).endpoints
    return pa.concat_tables(client.do_get(e.ticket).read_all() for e in endpoints)


def fails(text, call, *args, **options):
    try:
        call(*args, **options)
    except (pa.ArrowException, KeyError) as error:
        assert text in str(error), f"{error} does not say {text}"
    else:
        raise AssertionError(f"{call.__name__}{args} succeeded")


fails("no such stored exchange", get, "t")
fails('writer.write_metadata(b"commit")', put, "t", commit=False)
fails("has not committed", get, "t")
fails("gave up", get, "t", "follow")
assert client.get_flight_info(path("t")).total_records == -1

assert put("t") == {"stored": True, "rows": 4}
assert get("t").to_pylist() == table.to_pylist()
assert client.get_schema(path("t")).schema.equals(table.schema, check_metadata=True)
fails("nothing was stored", put, "t")
assert put("t", "if-absent") == {"stored": False, "rows": 0}
fails("columns differ", put, "t", rows=table.select(["k"]))

old = client.get_flight_info(path("t")).endpoints[0].ticket
put("t", "force", "by=k", "partitions=3", rows=table.slice(1))
assert sorted(map(str, get("t").to_pylist())) == sorted(map(str, table.slice(1).to_pylist()))
fails("replaced", lambda: client.do_get(old).read_all())

fails('"kk"', put, "u", "by=kk")
fails("colour", put, "u", "colour=red")
fails("ticket", lambda: client.do_get(flight.Ticket(b"t")).read_all())
for producer in 0, 1:
    put("a/b *", f"producer={producer}", "producers=2")
listed = {f.descriptor.path[0]: (f.total_records, len(f.endpoints)) for f in client.list_flights()}
assert listed == {b"a/b *": (8, 1), b"t": (3, 3)}, listed
