"""Descriptors are made at a fixed rate, so that they mean the same at any frame rate."""

from worktop.models.inputs import nanoseconds
from worktop.models.tracking.view import View

COARSE_WIDTH_PX = 160
"""Motion is described on pictures this wide."""


class Metronome:
    def __init__(self, rate_hz: float) -> None:
        self._period_ns = nanoseconds(1 / rate_hz)
        self._next_ns: int | None = None

    def ticks(self, view: View) -> list[float]:
        """Those since the frame before, each as its share of the way from that frame to this."""
        if self._next_ns is None:
            self._next_ns = view.time_ns
        times_ns = range(self._next_ns, view.time_ns + 1, self._period_ns)
        self._next_ns += len(times_ns) * self._period_ns
        return [1 - (view.time_ns - time_ns) / max(nanoseconds(view.elapsed_s), 1) for time_ns in times_ns]
