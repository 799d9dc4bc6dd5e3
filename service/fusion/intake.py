"""Live sensor messages, put in order. Under overload the oldest frames go, and nothing else."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import zmq

from worktop.models.inputs import nanoseconds
from worktop.service.bus import sensors
from worktop.service.bus.wire import Malformed, Stamper, decode, encode
from worktop.service.clock import Clock
from worktop.service.messages import TOPICS, Frame, Heartbeat, Message

MAX_WAITING_FRAMES = 3
MAX_AHEAD_NS = nanoseconds(0.25)
MAX_AGE_NS = nanoseconds(5)

_POLL_MS = 50
_QUIET_NS = nanoseconds(0.3)
"""After this long without a message the clock carries time; after a stall this long there is a backlog."""
_BACKLOG_S = 0.02


class Arrival(NamedTuple):
    message: Message
    parts: Sequence[bytes]
    arrival_ns: int


class Intake:
    def __init__(
        self, sockets: Sequence[sensors.Socket], clock: Clock, stamper: Stamper, counts: Counter[str]
    ) -> None:
        self._clock, self._stamp, self._counts = clock, stamper, counts
        # Twice the queue is all that a stall can leave behind; a flood must not keep the loop draining.
        self._limits = {socket: 2 * int(socket.rcvhwm) + MAX_WAITING_FRAMES for socket in sockets}
        self._poller = zmq.Poller()
        for socket in sockets:
            self._poller.register(socket, zmq.POLLIN)
        self._waiting: list[Arrival] = []
        self._heard_ns = self._turn_ns = clock.now_ns()

    def take(self) -> list[Arrival]:
        """The next messages in order of time. They end at a frame, so that the sockets are drained often."""
        start_ns = self._clock.now_ns()
        ready = self._poller.poll(0 if self._waiting else _POLL_MS)
        if self._clock.now_ns() - self._turn_ns > _QUIET_NS:
            time.sleep(_BACKLOG_S)  # or a new frame could overtake the samples that are still in the pipe
            ready = self._poller.poll(0)
        for socket, _ in ready:
            self._drain(socket)
        self._turn_ns = self._clock.now_ns()
        if not self._waiting and start_ns - self._heard_ns > _QUIET_NS:
            beat = self._stamp(Heartbeat(time_ns=start_ns, source="clock"))
            return [Arrival(beat, encode(beat), self._turn_ns)]

        waiting = sorted(self._waiting, key=lambda arrival: arrival.message.time_ns)
        frames = [index for index, arrival in enumerate(waiting) if isinstance(arrival.message, Frame)]
        dropped, kept = set(frames[:-MAX_WAITING_FRAMES]), frames[-MAX_WAITING_FRAMES:]
        self._counts["dropped_frames"] += len(dropped)
        end = kept[0] + 1 if kept else len(waiting)
        self._waiting = waiting[end:]
        return [arrival for index, arrival in enumerate(waiting[:end]) if index not in dropped]

    def _drain(self, socket: sensors.Socket) -> None:
        for _ in range(self._limits[socket]):
            self._admit(sensors.receive(socket))
            if not sensors.has_message(socket):
                return

    def _admit(self, parts: list[bytes]) -> None:
        now_ns = self._clock.now_ns()
        try:
            message = decode(parts)
            if TOPICS[message.topic].plane != "sensor":
                raise Malformed("not a sensor's message")
        except Malformed:
            self._counts["malformed_messages"] += 1
            return
        if -MAX_AHEAD_NS <= now_ns - message.time_ns <= MAX_AGE_NS:
            self._waiting.append(Arrival(message, parts, now_ns))
            self._heard_ns = now_ns
        else:
            self._counts["refused_stamps"] += 1
