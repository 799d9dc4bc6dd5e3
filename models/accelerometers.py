"""The recent samples of every utensil's accelerometer."""

from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.inputs import nanoseconds
from worktop.models.rig import MAX_SAMPLE_RATE_HZ

GRAVITY_M_S2 = 9.80665
LONG_AGO_NS = -(2**62)

_MOVED_G = 0.15  # just above what keeps a WAX3 awake
_ASLEEP_NS = nanoseconds(0.25)


class Readings(NamedTuple):
    """Samples of any utensils; each utensil's are in order of time."""

    utensils: Ints
    times_ns: Ints
    xyz_g: Floats

    def where(self, chosen: np.ndarray) -> "Readings":
        return Readings(self.utensils[chosen], self.times_ns[chosen], self.xyz_g[chosen])

    def then(self, later: "Readings") -> "Readings":
        if not len(self.times_ns):
            return later
        joined: list[np.ndarray] = [np.concatenate(pair) for pair in zip(self, later, strict=True)]
        return Readings(*joined)

    def split(self, time_ns: int) -> tuple["Readings", "Readings"]:
        """Those stamped up to then, and the rest."""
        due = self.times_ns <= time_ns
        return (self, NO_READINGS) if due.all() else (self.where(due), self.where(~due))


NO_READINGS = Readings(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 3), np.float32))


class SampleRing:
    """At least the last `span_s` of each utensil. Its sample number n is in column n % capacity."""

    def __init__(self, utensils: int, span_s: float) -> None:
        capacity = int(span_s * MAX_SAMPLE_RATE_HZ) + 1
        self.times_ns = np.zeros((utensils, capacity), np.int64)
        self.xyz_g = np.zeros((utensils, capacity, 3), np.float32)
        self.counts = np.zeros(utensils, np.int64)

    def add(self, readings: Readings) -> None:
        if len(readings.utensils):
            _store(self.times_ns, self.xyz_g, self.counts, *readings)

    def norms_m_s2(self, time_ns: int) -> Floats:
        """The size of each utensil's sample nearest in time (thesis 3.5.1); gravity's if it slept."""
        return _nearest_norms(self.times_ns, self.xyz_g, self.counts, time_ns)


class Movement:
    """When each utensil last moved: its reading left the one that it had when it moved before.

    Eq. 4.7 thresholds the norm instead, which misses a slow pour and trips on a sensor's bias.
    """

    def __init__(self, utensils: int) -> None:
        self.last_ns = np.full(utensils, LONG_AGO_NS, np.int64)
        self._anchors_g = np.full((utensils, 3), np.nan, np.float32)

    def add(self, readings: Readings) -> None:
        if len(readings.utensils):
            _note_movement(self.last_ns, self._anchors_g, *readings)


@compiled
def _store(
    ring_ns: Ints, ring_g: Floats, counts: Ints, utensils: Ints, times_ns: Ints, xyz_g: Floats
) -> None:
    for sample, utensil in enumerate(utensils):
        column = counts[utensil] % ring_ns.shape[1]
        ring_ns[utensil, column] = times_ns[sample]
        for axis in range(3):
            ring_g[utensil, column, axis] = xyz_g[sample, axis]
        counts[utensil] += 1


@compiled
def _nearest_norms(ring_ns: Ints, ring_g: Floats, counts: Ints, time_ns: int) -> Floats:
    utensils, capacity = ring_ns.shape
    norms = np.full(utensils, GRAVITY_M_S2, np.float32)
    for utensil in range(utensils):
        least = _ASLEEP_NS
        for number in range(counts[utensil] - 1, max(counts[utensil] - capacity, 0) - 1, -1):
            early = time_ns - ring_ns[utensil, number % capacity]
            if abs(early) < least:
                x, y, z = ring_g[utensil, number % capacity]
                least, norms[utensil] = abs(early), GRAVITY_M_S2 * np.sqrt(x * x + y * y + z * z)
            if early >= 0:
                break
    return norms


@compiled
def _note_movement(last_ns: Ints, anchors_g: Floats, utensils: Ints, times_ns: Ints, xyz_g: Floats) -> None:
    for sample, utensil in enumerate(utensils):
        change = 0.0
        for axis in range(3):
            change += (xyz_g[sample, axis] - anchors_g[utensil, axis]) ** 2
        if change > _MOVED_G**2:
            last_ns[utensil] = times_ns[sample]
        if change > _MOVED_G**2 or np.isnan(change):
            for axis in range(3):
                anchors_g[utensil, axis] = xyz_g[sample, axis]
