"""What each utensil has been doing, over a quarter of a second up to minutes.

It keeps no clock of the meal. All of it is forgotten once nothing has moved for `MEAL_END_S`, so a meal
looks the same whatever came before it, and an empty kitchen is a vector of zeros.
"""

import numpy as np

from worktop.models.accelerometers import LONG_AGO_NS, Readings
from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.features.feature import Feature
from worktop.models.inputs import NS_PER_S
from worktop.models.moment import Moment
from worktop.models.rig import Sensors
from worktop.models.settings import Settings

HISTORY = "history"
COLUMNS = 72
"""For each utensil."""
MEAL_END_S = 120.0

_SCALES_S = (0.25, 1.0, 3.0, 10.0, 40.0, 160.0)
_SHORT_SCALES = 4
_LONGEST_SAMPLE_S = 0.2
_JERK_S = 0.05  # jerk is the step from a mean over this long, so that it depends little on the rate
_MOVED_G = 0.15
_BUSY_SHARE = 0.35
_PAUSES_S = (1.0, 3.0, 3.0)  # that end a spell of each kind
_FORGOTTEN_S = 300.0

# What is averaged at every scale; pose and jerk have three axes.
_AWAKE, _MOVED, _FORCE, _TILT, _POSE, _JERK, _SIGNALS = 0, 1, 2, 3, 4, 7, 10
# The kinds of spell: sending, moving at all, and moving for much of the last second.
_SENDING, _MOVING, _BUSY = range(3)
# Readings that are kept: the latest, smoothed; the last before a sleep; the one at the last movement.
_LATEST, _REST, _ANCHOR = range(3)


class History(Feature):
    needs = Sensors.ACCELEROMETERS

    def __init__(self, settings: Settings, utensils: int, codebook: Floats | None = None) -> None:
        super().__init__(settings, utensils, codebook)
        self._state = (
            np.zeros((utensils, len(_SCALES_S), _SIGNALS)),
            np.full((utensils, 3, 2), LONG_AGO_NS),  # the start and end of the last spell of each kind
            np.zeros((utensils, 3, 3)),
        )

    @property
    def size(self) -> int:
        return COLUMNS * self.utensils

    def update(self, moment: Moment) -> None:
        if len(moment.readings.utensils):
            _remember(*self._state, *moment.readings)

    def vector(self, end_ns: int) -> Floats:
        return _describe(*self._state, end_ns).ravel()

    def replay(self, readings: Readings, ends_ns: Ints) -> Floats:
        """The vector at each of the sorted ends, without the moments between. Readings are sorted too."""
        vectors = np.empty((len(ends_ns), self.size), np.float32)
        (utensils, times_ns, xyz_g), start = readings, 0
        for row, stop in enumerate(np.searchsorted(times_ns, ends_ns, "right")):
            _remember(*self._state, utensils[start:stop], times_ns[start:stop], xyz_g[start:stop])
            vectors[row], start = self.vector(ends_ns[row]), stop
        return vectors


@compiled
def _distance(first: Floats, second: Floats) -> float:
    x, y, z = first[0] - second[0], first[1] - second[1], first[2] - second[2]
    return float(np.sqrt(x * x + y * y + z * z))


@compiled
def _last_stir_ns(spells_ns: Ints) -> int:
    """When any utensil last woke or moved."""
    last_ns = LONG_AGO_NS
    for spells in spells_ns:
        last_ns = max(last_ns, spells[_SENDING, 0], spells[_MOVING, 1])
    return last_ns


@compiled
def _remember(
    means: Floats, spells_ns: Ints, kept_g: Floats, utensils: Ints, times_ns: Ints, xyz_g: Floats
) -> None:
    signals = np.ones(_SIGNALS)
    for sample, utensil in enumerate(utensils):
        time_ns, reading = times_ns[sample], xyz_g[sample]
        spells, kept = spells_ns[utensil], kept_g[utensil]
        woke = time_ns - spells[_SENDING, 1] > _PAUSES_S[_SENDING] * NS_PER_S
        moved = _distance(reading, kept[_ANCHOR]) > _MOVED_G
        if (woke or moved) and time_ns - _last_stir_ns(spells_ns) > MEAL_END_S * NS_PER_S:
            means.fill(0)
            spells_ns.fill(LONG_AGO_NS)
        is_first = spells[_SENDING, 1] == LONG_AGO_NS
        gap_s = (time_ns - spells[_SENDING, 1]) / NS_PER_S
        for axis in range(3):
            if is_first:
                kept[_LATEST, axis], moved = reading[axis], False
            if is_first or woke:
                kept[_REST, axis] = kept[_LATEST, axis]
            if is_first or moved:
                kept[_ANCHOR, axis] = reading[axis]
            step = reading[axis] - kept[_LATEST, axis]
            signals[_POSE + axis], signals[_JERK + axis] = reading[axis], abs(step)
            kept[_LATEST, axis] += step * (1 - np.exp(-gap_s / _JERK_S))
        signals[_MOVED] = moved
        signals[_FORCE] = abs(np.sqrt(reading[0] ** 2 + reading[1] ** 2 + reading[2] ** 2) - 1)
        signals[_TILT] = _distance(reading, kept[_REST])

        for kind, goes_on in enumerate((True, moved, moved and means[utensil, 1, _MOVED] > _BUSY_SHARE)):
            if goes_on:
                if time_ns - spells[kind, 1] > _PAUSES_S[kind] * NS_PER_S:
                    spells[kind, 0] = time_ns
                spells[kind, 1] = time_ns
        for scale, scale_s in enumerate(_SCALES_S):
            decay, weight = np.exp(-gap_s / scale_s), 1 - np.exp(-min(gap_s, _LONGEST_SAMPLE_S) / scale_s)
            for signal in range(_SIGNALS):
                means[utensil, scale, signal] *= decay
                means[utensil, scale, signal] += weight * signals[signal]


@compiled
def _describe(means: Floats, spells_ns: Ints, kept_g: Floats, end_ns: int) -> Floats:
    """(utensils, COLUMNS). Sleep counts as 0 in every mean but those of `poses`."""
    utensils, scales, _ = means.shape
    vectors = np.zeros((utensils, COLUMNS))
    if end_ns - _last_stir_ns(spells_ns) > MEAL_END_S * NS_PER_S:
        return vectors

    now, poses = np.zeros(means.shape), np.zeros((utensils, scales, 3))
    jerks, all_jerks = np.zeros((utensils, scales)), np.zeros(scales)
    ages_s, youngest_s = np.zeros((utensils, 3)), np.full(3, _FORGOTTEN_S)
    for utensil in range(utensils):
        for kind in range(3):
            ages_s[utensil, kind] = min(max(end_ns - spells_ns[utensil, kind, 1], 0) / NS_PER_S, _FORGOTTEN_S)
            youngest_s[kind] = min(youngest_s[kind], ages_s[utensil, kind])
        asleep_s = max(end_ns - spells_ns[utensil, _SENDING, 1], 0) / NS_PER_S
        for scale, scale_s in enumerate(_SCALES_S):
            decay = np.exp(-min(asleep_s / scale_s, 30))
            for signal in range(_SIGNALS):
                now[utensil, scale, signal] = means[utensil, scale, signal] * decay
            for axis in range(3):
                awake = now[utensil, scale, _AWAKE]
                poses[utensil, scale, axis] = now[utensil, scale, _POSE + axis] / (awake + 1e-6)
                jerks[utensil, scale] += now[utensil, scale, _JERK + axis]
            all_jerks[scale] += jerks[utensil, scale]

    for utensil in range(utensils):
        mean, pose, jerk, kept = now[utensil], poses[utensil], jerks[utensil], kept_g[utensil]
        known, lately = spells_ns[utensil, _SENDING, 1] != LONG_AGO_NS, np.sqrt(mean[3, _AWAKE])
        row = [known * _distance(kept[_LATEST], kept[_REST])]
        for scale in range(scales):
            row.append(np.sqrt(mean[scale, _MOVED]))
            row.append(np.log1p(jerk[scale] / (0.05 if scale < _SHORT_SCALES else 0.01)))
            row.append(jerk[scale] / (all_jerks[scale] + 0.02))
        for scale in range(_SHORT_SCALES):
            row.append(np.sqrt(mean[scale, _AWAKE]))
            row.append(mean[scale, _TILT])
            row.append(np.log1p(mean[scale, _FORCE] / 0.05))
            row.append(np.log((jerk[scale] + 0.02) / (jerk[scale + 1] + 0.02)))
            row.append(lately * _distance(pose[scale], pose[scale + 2]))
        for axis in range(3):
            row.append(known * kept[_LATEST, axis])
            row.append(lately * (pose[1, axis] - pose[4, axis]))
            row.append(np.sqrt(mean[4, _AWAKE]) * pose[4, axis])
            for scale in range(3):
                row.append(mean[scale, _POSE + axis])
            for scale in range(1, 3):
                row.append(np.log1p(mean[scale, _JERK + axis] / 0.03))
        for kind in range(3):
            age_s = ages_s[utensil, kind]
            lasted_s = (spells_ns[utensil, kind, 1] - spells_ns[utensil, kind, 0]) / NS_PER_S
            row.append(np.log((_FORGOTTEN_S + 0.5) / (age_s + 0.5)))
            row.append(np.log((youngest_s[kind] + 0.5) / (age_s + 0.5)))
            row.append(np.log1p(min(lasted_s, _FORGOTTEN_S)) * np.exp(-age_s / 10))
        for column, value in enumerate(row):
            vectors[utensil, column] = value
    return vectors
