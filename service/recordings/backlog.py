"""The bounded queue between the recorder's socket and its disk."""

import threading
from collections import Counter, deque

from worktop.service.messages import Frame, Message

VIDEO_LIMIT_BYTES = 48 * 2**20
LIMIT_BYTES = 64 * 2**20

_MESSAGE_OVERHEAD_BYTES = 1024  # what Python spends on a small message


class Backlog:
    """Refuses frames first, which leaves room for minutes of samples."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._items: deque[tuple[int, Message, int]] = deque()
        self._bytes = 0
        self._losses: Counter[str] = Counter()

    def put(self, arrival_ns: int, message: Message, size_bytes: int) -> None:
        """Never blocks."""
        size_bytes += _MESSAGE_OVERHEAD_BYTES
        limit = VIDEO_LIMIT_BYTES if isinstance(message, Frame) else LIMIT_BYTES
        with self._changed:
            if self._items and self._bytes + size_bytes > limit:
                self._losses[message.topic] += 1
                return
            self._items.append((arrival_ns, message, size_bytes))
            self._bytes += size_bytes
            self._changed.notify()

    def get(self, timeout_s: float) -> tuple[int, Message] | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._items, timeout_s):
                return None
            arrival_ns, message, size_bytes = self._items.popleft()
            self._bytes -= size_bytes
            return arrival_ns, message

    def lose(self, topic: str, count: int) -> None:
        with self._changed:
            self._losses[topic] += count

    def take_losses(self) -> Counter[str]:
        """Those since the last call."""
        with self._changed:
            losses, self._losses = self._losses, Counter()
            return losses
