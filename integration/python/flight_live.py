"""Is one end of a live exchange, through the gateway at argv[1].

send PATH... sends a number for each line of its input, and "flood" sends until it is held back.
recv PATH... prints each number.
"""

import sys

import pyarrow as pa
from pyarrow import flight

client, path = flight.connect(sys.argv[1]), flight.FlightDescriptor.for_path(*sys.argv[3:], "live")
if sys.argv[2] == "recv":
    for chunk in client.do_get(client.get_flight_info(path).endpoints[0].ticket):
        print(*(f"got {n}" for n in chunk.data["n"]), sep="\n", flush=True)
else:
    writer, answers = client.do_put(path, pa.schema({"n": pa.int64()}))
    with writer:
        for line in sys.stdin:
            for mebibytes in range(1000 if line == "flood\n" else 0):
                writer.write(pa.record_batch({"n": pa.repeat(0, 1 << 17)}))
                print("sent", mebibytes, flush=True)
            writer.write(pa.record_batch({"n": [int(line)]}))
        writer.write_metadata(b"commit")
        print(answers.read().to_pybytes().decode())
