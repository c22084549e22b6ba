"""Tries continuous exchanges through the gateway, good and bad. The arguments are its two addresses."""

import io
import json
import subprocess
import sys
import threading
import time
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pyarrow as pa
from pyarrow import csv, flight, parquet

client, web = flight.connect(sys.argv[1]), sys.argv[2] + "/exchanges"
path = flight.FlightDescriptor.for_path


def rows(*numbers):
    words = pa.array([f"={n % 2}" for n in numbers]).dictionary_encode()
    return pa.record_batch({"n": pa.array(numbers, pa.int64()), "word": words})


class Producer:
    def __init__(self, *options, schema=None):
        self.writer, self.answers = client.do_put(path(*options, "continuous"), schema or rows(0).schema)

    def ask(self, words):
        self.writer.write_metadata(words.encode())
        answer = self.answers.read()
        if answer is None:
            self.writer.close()
        return json.loads(answer.to_pybytes())

    def commit(self, position, *numbers):
        self.writer.write(rows(*numbers))
        return self.ask(f"commit={position}")


def read(*options):
    """Returns the numbers, and the last cursor."""
    numbers, cursor = [], None
    for endpoint in client.get_flight_info(path(*options)).endpoints:
        for chunk in client.do_get(endpoint.ticket):
            numbers += chunk.data["n"].to_pylist()
            cursor = chunk.app_metadata.to_pybytes().decode()
    return sorted(numbers), cursor


def act(action, **body):
    return [json.loads(r.body.to_pybytes()) for r in client.do_action((action, json.dumps(body).encode()))]


def http(route, method="GET", body=None, **query):
    return urlopen(Request(f"{web}{route}?{urlencode(query)}", body, method=method)).read()


def fails(text, call, *args, **options):
    try:
        call(*args, **options)
    except (pa.ArrowException, KeyError, HTTPError) as error:
        said = f"{error.code} {error.read().decode()}" if isinstance(error, HTTPError) else str(error)
        assert text in said and " --" not in said, f"{said} does not say {text}"
    else:
        raise AssertionError(f"{call.__name__}{args} succeeded")


def later(call, *args):
    threading.Timer(0.3, call, args).start()


# Positions, and runs that shut each other out
first = Producer("f")
assert first.ask("position")["position"] == ""
assert first.commit("a=1", 1, 2) == {"stored": True, "rows": 2, "position": "a=1"}
first.writer.write(rows(99))
second = Producer("f")
assert second.ask("position")["position"] == "a=1"
fails("shut this one out", first.ask, "commit=late")
fails("is no commit", Producer("junk").ask, "commit 5")
second.commit("b", 3)
second.writer.write(rows(98))
fails("after the last commit were not stored", second.writer.close)
assert act("describe", name="f")[0]["commits"][0]["position"] == "b"

# Cursors, named readers and waiting
numbers, cursor = read("f")
assert numbers == [1, 2, 3]
assert read("f", f"from={cursor}")[0] == []
fails("is not a cursor", read, "f", "from=nonsense")
third = Producer("f")
later(third.commit, "c", 4)
numbers, cursor = read("f", f"from={cursor}", "wait=30s")
assert numbers == [4]
start = time.monotonic()
assert read("f", f"from={cursor}", "wait=200ms")[0] == [] and time.monotonic() - start >= 0.2
assert read("f", "reader=r")[0] == [1, 2, 3, 4]
act("save-cursor", name="f", reader="r", cursor=cursor)
fixed = client.get_flight_info(path("f"))
third.commit("d", 5)
assert read("f", "reader=r")[0] == [5]
assert client.do_get(fixed.endpoints[0].ticket).read_all().num_rows == fixed.total_records == 4
assert json.loads(http("/f"))["readers"][0]["lag"] == 1
act("delete-reader", name="f", reader="r")
fails("no such reader", act, "delete-reader", name="f", reader="r")
assert {a.type for a in client.list_actions()} == {"describe", "save-cursor", "delete-reader"}
later(lambda: Producer("soon", "by=n", "partitions=2").commit("", 7, 8, 9))
assert len(client.get_flight_info(path("soon", "wait=30s")).endpoints) == 2
fails("no partition 2", read, "soon", "partition=2")
fails("not one of partition", read, "soon", f"from={cursor}")

# A client that never reads its answers is not held up by them.
with Producer("many").writer as writer:
    for n in range(1500):
        writer.write_with_metadata(rows(n), f"commit={n:01000}".encode())
assert read("many")[0] == list(range(1500))

# Columns and formats
info = client.get_flight_info(path("f", "columns=WORD,n"))
assert info.schema.names == client.do_get(info.endpoints[0].ticket).read_all().column_names == ["word", "n"]
fails('"colour"', read, "f", "columns=colour")
assert parquet.read_table(io.BytesIO(http("/f/partitions/0", format="parquet")))["n"].to_pylist() == [
    1,
    2,
    3,
    4,
    5,
]
assert http("/f/partitions/0", format="csv", columns="word", **{"from": cursor}) == b"word\n'=1\n"
fails("400", http, "/f/partitions/0", format="xml")
stream, cursors = pa.ipc.open_stream(http("/f/partitions/0", unknown="ignored")), []
for batch, metadata in stream.iter_batches_with_custom_metadata():
    if batch.num_rows:
        cursors.append(metadata["weir.cursor"])
assert read("f", "from=" + cursors[0].decode())[0] == [3, 4, 5]
http("/f/readers/web", "PUT", cursors[-2])
assert pa.ipc.open_stream(http("/f/partitions/0", reader="web")).read_all()["n"].to_pylist() == [5]
http("/f/readers/web", "DELETE")
headers = subprocess.check_output(["curl", "-fsS", "-o/dev/null", "-D-", web + "/f/partitions/0?format=csv"])
assert b"Weir-Cursor: " + cursors[-1] in headers

# PUT
table = pa.table({"n": [1, 2, 3]})
for name, write in {"parquet": parquet.write_table, "csv": csv.write_csv}.items():
    write(table, file := io.BytesIO())
    assert json.loads(http("/" + name, "PUT", file.getvalue(), by="n")) == {"stored": True, "rows": 3}
    assert read(name)[0] == [1, 2, 3]
fails(
    "'force' to replace the exchange, which deletes the commits of producer 0",
    http,
    "/csv",
    "PUT",
    b"n\n4",
    by="n",
)
fails("cast the rows", http, "/csv", "PUT", b"n\nx", by="n")
fails("no option", http, "/x", "PUT", b"n\n4", colour="red")
http("/posts", "PUT", b"n\n1", continuous="", position="1", after="")
fails("412", http, "/posts", "PUT", b"n\n1", continuous="", position="1", after="")
http("/posts", "PUT", b'{"n": 2}', continuous="", position="2", after="1")
assert read("posts")[0] == [1, 2]
assert {x["name"]: x["state"] for x in json.loads(http(""))}.items() >= {
    ("f", "continuous"),
    ("csv", "complete"),
}

# Trimming
with (short := Producer("short", "retain=1s")).writer:
    follower = client.do_get(client.get_flight_info(path("short", "follow", "wait=30s")).endpoints[0].ticket)
    short.commit("", 1)
    cursor = follower.read_chunk().app_metadata.to_pybytes().decode()
    follower.cancel()
    short.commit("", 2, 3)
while act("describe", name="short")[0]["rows"]:
    time.sleep(0.05)
fails("missed 2 of", read, "short", f"from={cursor}")
fails("410", http, "/short/partitions/0", **{"from": cursor})
assert read("short", f"from={cursor}", "skip-trimmed")[0] == []
