"""The private plane: sockets that carry sensor data and reports between the daemon's processes.

    drivers ─ video, data → fusion ─ tap → recorder        every process ─ reports → supervisor
                                   └ tracks → dashboard    the daemon's own user ─ control → fusion

Queue limits are set before a socket binds or connects, because later they have no effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias, cast

import msgpack
import zmq

from worktop.service.bus.wire import MAX_HEADER_BYTES, MAX_PART_BYTES, Malformed

Socket: TypeAlias = "zmq.Socket[bytes]"

VIDEO_QUEUE = 2
DATA_QUEUE = 20_000  # minutes of accelerometer batches, which outlasts a restart of fusion
TAP_QUEUE = 100
TRACKS_QUEUE = 2
REPORT_QUEUE = 16
LINGER_MS = 250
_READABLE = int(zmq.POLLIN)


@dataclass(frozen=True)
class Endpoints:
    video: str
    data: str
    tap: str
    reports: str
    tracks: str
    control: str

    @classmethod
    def inside(cls, directory: Path) -> Self:
        """Addresses in a directory that only its owner can open."""
        return cls(*(f"ipc://{directory / field.name}" for field in fields(cls)))


def _socket(kind: int, queue: int) -> Socket:
    socket: Socket = zmq.Context.instance().socket(kind)
    socket.sndhwm = socket.rcvhwm = queue
    socket.maxmsgsize = MAX_PART_BYTES
    socket.linger = LINGER_MS
    socket.reconnect_ivl = 50
    return socket


def _bound(kind: int, queue: int, address: str) -> Socket:
    socket = _socket(kind, queue)
    socket.bind(address)
    return socket


def _pushing(queue: int, address: str, *, keep_while_absent: bool = True) -> Socket:
    socket = _socket(zmq.PUSH, queue)
    socket.immediate = not keep_while_absent
    socket.connect(address)
    return socket


def _subscribed(queue: int, address: str) -> Socket:
    socket = _socket(zmq.SUB, queue)
    socket.subscribe(b"")
    socket.connect(address)
    return socket


def bind_video(endpoints: Endpoints) -> Socket:
    return _bound(zmq.PULL, VIDEO_QUEUE, endpoints.video)


def bind_data(endpoints: Endpoints) -> Socket:
    return _bound(zmq.PULL, DATA_QUEUE, endpoints.data)


class Outlet:
    """A publishing socket that knows whether anybody listens, so that unwatched messages cost nothing."""

    def __init__(self, queue: int, address: str) -> None:
        self._socket = _bound(zmq.XPUB, queue, address)
        self._watched = False

    @property
    def watched(self) -> bool:
        # A notice comes with the first subscriber, and when the last one goes.
        while has_message(self._socket):
            self._watched = self._socket.recv()[:1] == b"\x01"
        return self._watched

    def offer(self, parts: Sequence[bytes]) -> None:
        offer(self._socket, parts)


def bind_tap(endpoints: Endpoints) -> Outlet:
    return Outlet(TAP_QUEUE, endpoints.tap)


def bind_tracks(endpoints: Endpoints) -> Outlet:
    return Outlet(TRACKS_QUEUE, endpoints.tracks)


def bind_reports(endpoints: Endpoints) -> Socket:
    return _bound(zmq.PULL, REPORT_QUEUE, endpoints.reports)


def connect_video(endpoints: Endpoints) -> Socket:
    """Holds nothing while fusion is away: by its return those frames would be stale."""
    return _pushing(VIDEO_QUEUE, endpoints.video, keep_while_absent=False)


def connect_data(endpoints: Endpoints, queue: int = DATA_QUEUE) -> Socket:
    return _pushing(queue, endpoints.data)


def connect_reports(endpoints: Endpoints) -> Socket:
    return _pushing(REPORT_QUEUE, endpoints.reports)


def connect_tap(endpoints: Endpoints) -> Socket:
    return _subscribed(TAP_QUEUE, endpoints.tap)


def connect_tracks(endpoints: Endpoints) -> Socket:
    """Fusion makes tracks only while such a socket is open."""
    return _subscribed(TRACKS_QUEUE, endpoints.tracks)


def offer(socket: Socket, parts: Sequence[bytes]) -> bool:
    """Send without blocking. False if the queue was full and the message is lost."""
    try:
        socket.send_multipart(parts, zmq.NOBLOCK, copy=False)
    except zmq.Again:
        return False
    return True


def has_message(socket: Socket) -> bool:
    """Much cheaper than a poll, or than a receive that fails."""
    return bool(int(socket.get(zmq.EVENTS)) & _READABLE)


def receive(socket: Socket) -> list[bytes]:
    """The next message's parts. Large ones are read-only views, which saves a copy of each frame."""
    parts = [socket.recv(copy=False)]
    while parts[-1].more:
        parts.append(socket.recv(copy=False))
    return [cast(bytes, p.buffer.toreadonly()) if len(p) > MAX_HEADER_BYTES else p.bytes for p in parts]


class Tapped(NamedTuple):
    parts: Sequence[bytes]
    """The sensor message, as `wire.decode` takes it."""
    position: int
    """Counts from 0 in the order that one run of fusion consumed messages; a gap is a loss."""
    arrival_ns: int


def encode_tap(parts: Sequence[bytes], position: int, arrival_ns: int) -> list[bytes]:
    return [*parts, msgpack.packb([position, arrival_ns])]


def decode_tap(parts: Sequence[bytes]) -> Tapped:
    try:
        position, arrival_ns = msgpack.unpackb(parts[-1])
        if type(position) is not int or type(arrival_ns) is not int:
            raise ValueError("position and arrival must be integers")
    except (ValueError, TypeError, IndexError, msgpack.UnpackException) as error:
        raise Malformed(str(error)) from error
    return Tapped(parts[:-1], position, arrival_ns)
