"""What a subscriber has received and not yet read. It decides what is too old to hand over."""

from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from worktop.service.messages import Connection, Kept, Result

CAPACITY = 1000
BACKLOG_S = 0.25
"""A reader this far behind on a topic skips to the newest message."""
EXPIRY_S = 2.0
"""An unread message is dropped after this long, even if nothing replaces it."""
LATE_S = 1.0
"""A message that took this much longer than usual to arrive has been lying in a buffer."""


class _Entry(NamedTuple):
    turn: int
    arrival_s: float
    message: Result


def _perishes(message: Result) -> bool:
    return message.origin != "replay" and not isinstance(message, Kept | Connection)


@dataclass
class _Stream:
    """One topic of one run. The two ends may have different clocks, so only changes of delay count."""

    run: str
    next_seq: int
    usual_delay_s: float = float("inf")
    late_since_s: float | None = None

    def is_late(self, message: Result, now_s: float) -> bool:
        delay_s = now_s - message.time_ns / 1e9
        if delay_s <= self.usual_delay_s + LATE_S:
            self.usual_delay_s, self.late_since_s = min(self.usual_delay_s, delay_s), None
        elif self.late_since_s is None:
            self.late_since_s = now_s
        elif now_s - self.late_since_s > LATE_S:  # a buffer empties faster: this is the new usual
            self.usual_delay_s, self.late_since_s = delay_s, None
        return self.late_since_s is not None


class Inbox:
    """Events and replayed results are kept in order until read. Other results give way to newer ones."""

    def __init__(self) -> None:
        self.dropped = 0
        self._queues: dict[str, deque[_Entry]] = {}
        self._streams: dict[str, _Stream] = {}
        self._turns = count()

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    @property
    def full(self) -> bool:
        return len(self) >= CAPACITY

    def add(self, message: Result, now_s: float) -> None:
        stream = self._streams.get(message.topic)
        if stream is None or stream.run != message.run:
            stream = self._streams[message.topic] = _Stream(message.run, message.seq)
        self.dropped += max(0, message.seq - stream.next_seq)
        stream.next_seq = message.seq + 1
        perishes, turn = _perishes(message), next(self._turns)
        if perishes and stream.is_late(message, now_s):
            self.dropped += 1
            return
        queue = self._queues.setdefault(message.topic if perishes else "", deque())
        if perishes and queue and abs(message.time_ns - queue[0].message.time_ns) > BACKLOG_S * 1e9:
            turn = queue[0].turn  # keeps its place in line, so that no topic starves
            self.dropped += len(queue)
            queue.clear()
        queue.append(_Entry(turn, now_s, message))

    def take(self, now_s: float) -> Result | None:
        while waiting := [queue for queue in self._queues.values() if queue]:
            _, arrival_s, message = min(waiting, key=lambda queue: queue[0].turn).popleft()
            if not _perishes(message) or now_s - arrival_s <= EXPIRY_S:
                return message
            self.dropped += 1
        return None
