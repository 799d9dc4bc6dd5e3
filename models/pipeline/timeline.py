"""Decides when there is a moment to report, from stamps alone."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from worktop.models.accelerometers import LONG_AGO_NS
from worktop.models.inputs import nanoseconds
from worktop.models.rig import MAX_FRAME_RATE_HZ

SILENT_NS = nanoseconds(0.5)
"""A sensor not heard from for this long is no longer believed."""
JUMP_NS = nanoseconds(5)
"""A longer step in the stamps is a suspend or a wild stamp, not silence."""

_TICK_NS = nanoseconds(0.1)
_MIN_FRAME_GAP_NS = nanoseconds(0.5 / MAX_FRAME_RATE_HZ)

_Frame = TypeVar("_Frame")


class Timeline(Generic[_Frame]):
    """Ticks once a frame, or at 10 Hz while there are none, each tick `wait_ns` behind the latest stamp."""

    def __init__(self, wait_ns: int, *, camera: bool) -> None:
        self.now_ns = LONG_AGO_NS
        self.ticked_ns = LONG_AGO_NS
        self._wait_ns = wait_ns
        self._camera = camera
        self._frames: deque[tuple[int, _Frame]] = deque()
        self._next_blind_ns = 0

    def advance(self, time_ns: int) -> None:
        if time_ns - self.now_ns > JUMP_NS:
            # Nothing is known of the time skipped. A camera gets a moment to show up.
            self._tick_blind_from(time_ns + SILENT_NS * (self._camera and self.now_ns == LONG_AGO_NS))
        self.now_ns = max(self.now_ns, time_ns)

    def admits(self, time_ns: int) -> bool:
        """Whether a frame is in order and in time."""
        last_ns = self._frames[-1][0] if self._frames else self.ticked_ns
        if time_ns - last_ns >= _MIN_FRAME_GAP_NS:
            return True
        if not self._frames:  # hold the blind ticks back, or a lagging camera could never catch up
            self._tick_blind_from(max(self._next_blind_ns, time_ns + SILENT_NS + 1))
        return False

    def add_frame(self, time_ns: int, frame: _Frame) -> None:
        self._frames.append((time_ns, frame))

    def due(self, until_ns: int | None = None) -> Iterator[tuple[int, _Frame | None]]:
        """The ticks that have waited long enough, or all up to `until_ns`."""
        if until_ns is None:
            until_ns = self.now_ns - self._wait_ns
        while True:
            has_frame = bool(self._frames) and self._frames[0][0] <= self._next_blind_ns
            time_ns, frame = self._frames[0] if has_frame else (self._next_blind_ns, None)
            if time_ns > until_ns:
                return
            if has_frame:
                self._frames.popleft()
            self._tick_blind_from(time_ns + 1 + SILENT_NS * has_frame)
            self.ticked_ns = time_ns
            yield time_ns, frame

    def _tick_blind_from(self, time_ns: int) -> None:
        self._next_blind_ns = -(-time_ns // _TICK_NS) * _TICK_NS
