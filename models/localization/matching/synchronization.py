"""The offset between the camera's stamps and the accelerometers', from ordinary movement."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worktop.models.accelerometers import GRAVITY_M_S2, Readings
from worktop.models.arrays import Bools, Floats, compiled
from worktop.models.inputs import NS_PER_S, nanoseconds
from worktop.models.localization.hypotheses import Hypotheses
from worktop.models.localization.matching.evidence import alignment
from worktop.models.localization.matching.signals import Felt, Seen

MAX_OFFSET_S = 0.6
_RATE_HZ = 60
_REACH = round(MAX_OFFSET_S * _RATE_HZ)
OFFSETS_S = np.arange(-_REACH, _REACH + 1) / _RATE_HZ
"""Positive if the camera stamps a movement later than the accelerometers do."""

_WINDOW = _RATE_HZ
_AT_REST = np.array([0, 0, 0, GRAVITY_M_S2])  # jerk, and the norm of acceleration
_MIN_JERK_M_S3 = 2.0
_MOTION_FLOOR = 0.005  # in (m/s)²: less motion than this is noise
_MEMORY_CURVES = 30
# Unrelated signals give a summed curve whose peak stands about 0.2 √n above its median.
_CLEAR_PEAK, _CLEAR_GAIN = 0.45, 0.25
_MIN_CURVES = 6
_MAX_DRIFT = 0.002


class Curve(NamedTuple):
    """How well one second of one utensil's movement fits the picture's, at each of `OFFSETS_S`."""

    time_ns: int
    fit: Floats


class Comparer:
    """Compares each accelerometer with the picture's dominant motion, and so needs no locations."""

    def __init__(self, utensils: int, lift_m_s2: Floats) -> None:
        self._seen, self._felt = Seen(lift_m_s2), Felt(utensils)
        self._rows: deque[tuple[int, Floats]] = deque()
        self._start_ns = 0

    def advance(self, hypotheses: Hypotheses, readings: Readings, moving: Bools) -> list[Curve]:
        curves = []
        if hypotheses.parents is None:
            curves, self._start_ns = self.finish(), hypotheses.time_ns
        felt = self._felt.advance(readings)
        row = np.full((1 + len(moving), 4), _AT_REST, np.float32)
        if moving.any():
            row[1:][moving] = np.column_stack((felt.jerk, felt.norm))[moving]
        if not hypotheses.settled:
            velocity = _dominant(hypotheses.velocities_m_s)
            parents = None if hypotheses.parents is None else np.zeros(1, np.intp)
            seen = self._seen.advance(parents, velocity, velocity, hypotheses.elapsed_s)
            row[0, :3], row[0, 3] = seen.jerk, seen.norm[0]
        self._rows.append((hypotheses.time_ns, row))
        if hypotheses.time_ns - self._start_ns >= nanoseconds(_WINDOW / _RATE_HZ + MAX_OFFSET_S):
            curves += self._next_window()
        return curves

    def restart(self, time_ns: int) -> None:
        """Nothing before then is left to compare."""
        self._rows.clear()
        self._start_ns = time_ns

    def finish(self) -> list[Curve]:
        """At the end of an unbroken run of frames."""
        curves = []
        while self._rows and self._start_ns < self._rows[-1][0]:
            curves += self._next_window()
        self._rows.clear()
        return curves

    def _next_window(self) -> list[Curve]:
        start_ns = self._start_ns
        self._start_ns += nanoseconds(_WINDOW / _RATE_HZ)
        times_s = np.array([(time_ns - start_ns) / NS_PER_S for time_ns, _ in self._rows])
        signals = _resampled(times_s, np.array([row for _, row in self._rows]))
        while len(self._rows) > 1 and self._rows[1][0] < self._start_ns - nanoseconds(MAX_OFFSET_S):
            self._rows.popleft()
        felt = signals[1:, :, _REACH : _REACH + _WINDOW]
        lively = np.square(felt[:, :3]).sum(axis=(1, 2)) > _WINDOW * _MIN_JERK_M_S3**2
        return [Curve(start_ns, _fit(signals[0], one)) for one in felt[lively]]


class OffsetFollower:
    """The offset that the last half minute of movement agrees on, which follows any drift."""

    def __init__(self) -> None:
        self.offset_s: float | None = None
        self._total = np.zeros(len(OFFSETS_S))
        self._count = 0.0

    def add(self, curve: Curve) -> None:
        keep = 1 - 1 / _MEMORY_CURVES
        self._total, self._count = self._total * keep + curve.fit, self._count * keep + 1
        best = int(self._total.argmax())
        if not _is_clear(self._total, self._count):
            return
        # Stirring fits a whole turn later nearly as well, so a far offset must be clearly better.
        held = int(np.abs(OFFSETS_S - (self.offset_s or 0)).argmin())
        if abs(best - held) <= 1 or self._total[best] - self._total[held] > _CLEAR_GAIN * math.sqrt(
            self._count
        ):
            self.offset_s = float(OFFSETS_S[best])


def fit_offset(curves: Sequence[Curve], *, drift: bool = True) -> tuple[float, float] | None:
    """The offset at the first curve in seconds, and its growth in seconds a second; None if unclear."""
    if not curves:
        return None
    times_s = np.array([(curve.time_ns - curves[0].time_ns) / NS_PER_S for curve in curves])
    fits = np.array([curve.fit for curve in curves])
    # What lies outside the range of offsets fits no better than the median.
    padded = np.pad(fits - np.median(fits, axis=1, keepdims=True), ((0, 0), (2 * _REACH, 2 * _REACH)))
    steps = min(2 * _REACH, int(_MAX_DRIFT * times_s[-1] * _RATE_HZ)) * drift
    totals = {}
    for step in range(-steps, steps + 1):
        shifts = np.rint(step * times_s / (times_s[-1] or 1)).astype(int) + 2 * _REACH
        totals[step] = np.take_along_axis(padded, shifts[:, None] + np.arange(len(OFFSETS_S)), axis=1).sum(
            axis=0
        )
    step = max(
        totals, key=lambda step: totals[step].max() - _CLEAR_GAIN * math.sqrt(len(curves)) * bool(step) / 2
    )
    if not _is_clear(totals[step], len(curves)):
        return None
    return float(OFFSETS_S[totals[step].argmax()]), float(step / _RATE_HZ / (times_s[-1] or 1))


def _dominant(velocities_m_s: Floats) -> Floats:
    """(1, 3): the velocity of whatever moves most in the whole picture."""
    weights = np.square(velocities_m_s[:, 0]) + np.square(velocities_m_s[:, 1])
    return np.asarray(weights[None] @ velocities_m_s / (weights.sum() + _MOTION_FLOOR))


def _is_clear(total: Floats, count: float) -> bool:
    return count >= _MIN_CURVES and bool(total.max() - np.median(total) > _CLEAR_PEAK * math.sqrt(count))


def _resampled(times_s: Floats, rows: Floats) -> Floats:
    """(sources, 4, steps) around the window: jerk, and the norm less gravity. Zero where nothing was seen."""
    grid_s = np.arange(-_REACH, _WINDOW + _REACH) / _RATE_HZ
    places = np.interp(grid_s, times_s, np.arange(len(times_s)))
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(len(times_s))), 0)
    weights[(grid_s < times_s[0]) | (grid_s > times_s[-1])] = 0
    return np.ascontiguousarray((rows - _AT_REST).transpose(1, 2, 0) @ weights.T)


@compiled
def _fit(seen: Floats, felt: Floats) -> Floats:
    """At each offset, the agreement in direction plus that in norm."""
    steps = felt.shape[1]
    fit = np.empty(seen.shape[1] - steps + 1)
    felt_jerk, felt_norm = (felt[:3] ** 2).sum() / steps, (felt[3] ** 2).sum() / steps
    cross = np.empty(6)
    for offset in range(len(fit)):
        for pair in range(6):
            total = 0.0
            for step in range(steps):
                total += seen[pair // 3, offset + step] * felt[pair % 3, step]
            cross[pair] = total / steps
        seen_jerk = seen_norm = both = 0.0
        for step in range(steps):
            seen_jerk += (seen[0, offset + step] ** 2 + seen[1, offset + step] ** 2) / steps
            seen_norm += seen[3, offset + step] ** 2 / steps
            both += seen[3, offset + step] * felt[3, step] / steps
        aligned = alignment(cross[0], cross[1], cross[2], cross[3], cross[4], cross[5])
        fit[offset] = aligned / np.sqrt((seen_jerk + 2) * (felt_jerk + 2)) + 2 * both / (
            seen_norm + felt_norm + 1
        )
    return fit
