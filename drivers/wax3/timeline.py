"""Gives times to one transmitter's samples, which carry only an index."""

from collections import deque

import numpy as np

from worktop.models.arrays import Ints
from worktop.models.inputs import NS_PER_S

_REMEMBERED_ARRIVALS = 64
_TRIED_CHANGES = np.linspace(-0.01, 0.01, 41)
_RELUCTANCE_NS = 20 * NS_PER_S
"""Price of changing the period, per squared share: a few jittery packets should barely move it."""
_RATE_TOLERANCE = 0.15
_SETTLING_NS = 2 * NS_PER_S
_LINK_DELAY_NS = 2_000_000
"""About what a packet takes on the radio and on USB."""


class Timeline:
    """A line of time against index, for one spell awake.

    A packet can be late but never early, so the line is the one that lies closest under the arrivals.
    Stamps are steered towards it rather than set to it, which keeps their spacing even.
    """

    def __init__(self, nominal_period_ns: float, period_ns: float) -> None:
        self.period_ns = period_ns
        self._nominal_period_ns = nominal_period_ns
        self._arrivals: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED_ARRIVALS)
        self._stamped: tuple[int, int] | None = None

    def observe(self, index: int, arrival_ns: int) -> None:
        """Sample `index` had been taken by `arrival_ns`."""
        if self._arrivals and self._arrivals[-1][1] == arrival_ns:
            self._arrivals.pop()
        self._arrivals.append((index, arrival_ns))

    def lateness_ns(self, index: int, arrival_ns: int) -> float:
        """How much later this sample was heard of than the previous arrival foretold."""
        last_index, last_ns = self._arrivals[-1]
        return arrival_ns - last_ns - (index - last_index) * self.period_ns

    def stamp(self, indices: Ints) -> Ints:
        """Times for rising indices, which follow those already stamped."""
        last = int(indices[-1])
        target_ns = self._fit(last)
        start, start_ns = self._stamped or (last, target_ns)
        error_ns = target_ns - start_ns - (last - start) * self.period_ns
        correction_ns = error_ns / max(last - start, _SETTLING_NS / self.period_ns)
        step_ns = self.period_ns + min(max(correction_ns, -self.period_ns / 2), self.period_ns / 2)
        if last > start:
            step_ns = min(step_ns, (self._arrivals[-1][1] - _LINK_DELAY_NS - start_ns) / (last - start))
        times_ns: Ints = start_ns + np.rint((indices - start) * step_ns).astype(np.int64)
        self._stamped = (last, int(times_ns[-1]))
        return times_ns

    def _fit(self, index: int) -> int:
        """Refine the period, and give the line's time at `index`."""
        newest_ns = self._arrivals[-1][1]
        steps, times_ns = (np.array(self._arrivals) - (index, newest_ns)).T
        limits_ns = self._nominal_period_ns * np.array([1 - _RATE_TOLERANCE, 1 + _RATE_TOLERANCE])
        periods_ns = np.clip(self.period_ns * (1 + _TRIED_CHANGES), *limits_ns)
        offsets_ns = times_ns - periods_ns[:, None] * steps
        floors_ns = offsets_ns.min(axis=1)
        best = np.argmin(offsets_ns.mean(axis=1) - floors_ns + _RELUCTANCE_NS * _TRIED_CHANGES**2)
        self.period_ns = float(periods_ns[best])
        return newest_ns + round(float(floors_ns[best])) - _LINK_DELAY_NS
