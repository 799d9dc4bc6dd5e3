import sys

import msgpack
import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.subscribe("activity")
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5570")
while True:
    activity = msgpack.unpackb(socket.recv_multipart()[1])
    if activity["origin"] == "live":
        print(activity["label"], activity["status"], flush=True)
