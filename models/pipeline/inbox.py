"""Accelerometer data that waits for the timeline to reach it."""

from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from worktop.models.accelerometers import LONG_AGO_NS, NO_READINGS, Readings
from worktop.models.arrays import Bools, Floats, Ints, compiled
from worktop.models.inputs import Samples, nanoseconds
from worktop.models.pipeline.timeline import SILENT_NS
from worktop.models.rig import MAX_SAMPLE_RATE_HZ

_MIN_GAP_NS = nanoseconds(0.25 / MAX_SAMPLE_RATE_HZ)


class Inbox:
    def __init__(self, utensils: Sequence[str], counts: Counter[str]) -> None:
        self._indices = {name: index for index, name in enumerate(utensils)}
        self._counts = counts
        self._latest_ns = [LONG_AGO_NS] * len(utensils)
        self._waiting = NO_READINGS
        self._signs_of_life_ns = deque([LONG_AGO_NS])

    def add(self, samples: Samples, joined_ns: int) -> None:
        """Samples stamped before `joined_ns` are late: they still enter the windows that follow."""
        utensil = self._indices.get(samples.utensil)
        if utensil is None:
            self._counts["samples_of_unknown_utensils"] += len(samples.times_ns)
            return
        times_ns, xyz_g = np.array(samples.times_ns, np.int64), np.array(samples.xyz_g, np.float32)
        usable = _usable(times_ns, xyz_g, self._latest_ns[utensil])
        if not usable.all():
            self._counts["refused_samples"] += int(np.count_nonzero(~usable))
            times_ns, xyz_g = times_ns[usable], xyz_g[usable]
        if not len(times_ns):
            return
        if times_ns[0] <= joined_ns:
            self._counts["late_samples"] += int(np.count_nonzero(times_ns <= joined_ns))
        self._latest_ns[utensil] = int(times_ns[-1])
        self.heard(int(times_ns[0]))
        readings = Readings(np.full(len(times_ns), utensil), times_ns, xyz_g)
        self._waiting = self._waiting.then(readings)

    def heard(self, time_ns: int) -> None:
        """The receiver was listening then."""
        if time_ns - self._signs_of_life_ns[-1] >= _MIN_GAP_NS:
            self._signs_of_life_ns.append(time_ns)

    def listening(self, time_ns: int) -> bool:
        signs = self._signs_of_life_ns
        while len(signs) > 1 and signs[1] <= time_ns:
            signs.popleft()
        return time_ns - signs[0] <= SILENT_NS

    def take(self, time_ns: int) -> Readings:
        """The samples stamped up to then, each once."""
        due, self._waiting = self._waiting.split(time_ns)
        return due


@compiled
def _usable(times_ns: Ints, xyz_g: Floats, latest_ns: int) -> Bools:
    """Which samples are numbers and move time forward, but not past the batch's own end."""
    usable = np.zeros(len(times_ns), np.bool_)
    for sample, time_ns in enumerate(times_ns):
        finite = abs(xyz_g[sample, 0]) + abs(xyz_g[sample, 1]) + abs(xyz_g[sample, 2]) < np.inf
        if finite and latest_ns + _MIN_GAP_NS <= time_ns <= times_ns[-1]:
            usable[sample], latest_ns = True, time_ns
    return usable
