"""The feature `history`: what each utensil has been doing, over a quarter of a second up to minutes.

It keeps no clock of the meal. All of it is forgotten once nothing has moved for `MEAL_END_S`, so a meal
looks the same whatever came before it, and an empty kitchen is a vector of zeros. Sleep counts as 0 in means.
"""

from collections.abc import Sequence

import numpy as np

from worktop.models.arrays import Bools, Floats, Ints, compiled
from worktop.models.features.feature import Feature
from worktop.models.inertial import SampleTable
from worktop.models.inputs import LONG_AGO_NS, NS_PER_S
from worktop.models.observation import Observation
from worktop.models.rig import MOTION, Stream
from worktop.models.settings import Settings

MEAL_END_S = 120.0
SCALES_S = (0.25, 1.0, 3.0, 10.0, 40.0, 160.0)

# What is averaged at every scale; poses and jerk have three axes. The HANDLED ones are weighted by how
# surely the utensil is in a hand, so that lying still does not dilute how it is used.
AWAKE, MOVED, FORCE, TILT, POSE, JERK = 0, 1, 2, 3, 4, 7
HANDLED, HANDLED_JERK, HANDLED_NORM, HANDLED_POSE, HANDLED_SQUARES = 10, 11, 12, 13, 16
# These are the same however the sensor is mounted: the norm less gravity, the part along the pose at rest,
# the step since the last tick, and how far that step circles the pose at rest, with and without its sign.
EXCESS, UPRIGHT, STRIDE, SWIRL, CIRCLING, SIGNALS = 19, 20, 21, 22, 23, 24
# With gyroscopes there are more: the angular rate about each axis, with and without its sign; its norm; and
# its part about the vertical, with and without its sign.
RATE, SPIN, SPEED, YAW, YAWING = 24, 27, 30, 31, 32
# Rates also tell gravity from the hand's own acceleration: the vertical, and the push up and across it.
VERTICAL, LIFT, LIFTING, SHOVING, GYRO_SIGNALS = 33, 36, 37, 38, 39
# The kinds of spell: sending, moving at all, and moving for much of the last second. The rest last one
# sample: three sizes of jolt, and a tick, which spaces out the earlier samples alike at any rate.
SENDING, MOVING, BUSY, JOLTED, TICKED, KINDS = 0, 1, 2, 3, 6, 7
# Readings that are kept: the latest, smoothed; the last before a sleep;
# the smoothed one as each of the last two ticks began; and gravity, as a gyroscope follows it.
LATEST, REST, EARLIER, EARLIEST, GRAVITY = range(5)

_PAUSES_S = (1.0, 3.0, 3.0, 0.0, 0.0, 0.0, 0.0)  # that end a spell of each kind
_JOLTS_G = (0.07, 0.35, 0.7)
_HANDLED_G = 0.2
_BRISK_DPS = 100.0
_GRAVITY_S = 1.0  # how slowly the accelerometer corrects the gyroscope's drift
_BUSY_SHARE = 0.35
_LONGEST_SAMPLE_S = 0.2
_JERK_S = 0.05  # jerk is the step from a mean over this long, so that it depends little on the rate
_TICK_NS = 190_000_000


def blank_memory(utensils: int, signals: int) -> tuple[Floats, Ints, Floats]:
    """An empty memory: means, the start and end of the last spell of each kind, and kept readings."""
    return (
        np.zeros((utensils, len(SCALES_S), signals)),
        np.full((utensils, KINDS, 2), LONG_AGO_NS),
        np.zeros((utensils, GRAVITY + 1, 3)),
    )


@compiled
def distance(first: Floats, second: Floats) -> float:
    """The Euclidean distance between two readings."""
    x, y, z = first[0] - second[0], first[1] - second[1], first[2] - second[2]
    return float(np.sqrt(x * x + y * y + z * z))


@compiled
def _volume(first: Floats, second: Floats, third: Floats) -> float:
    """The triple product."""
    total = 0.0
    for axis in range(3):
        total += first[axis] * (second[axis - 2] * third[axis - 1] - second[axis - 1] * third[axis - 2])
    return total


@compiled
def _follow_gravity(gravity: Floats, rates_dps: Floats, reading_g: Floats, gap_s: float) -> None:
    """A complementary filter, in place: turn against the sensor, then lean towards the reading."""
    before, turn = (gravity[0], gravity[1], gravity[2]), np.radians(min(gap_s, _LONGEST_SAMPLE_S))
    for axis in range(3):
        across = before[axis - 2] * rates_dps[axis - 1] - before[axis - 1] * rates_dps[axis - 2]
        gravity[axis] += turn * across
        gravity[axis] += (reading_g[axis] - gravity[axis]) * (1 - np.exp(-gap_s / _GRAVITY_S))
    gravity /= np.sqrt(gravity[0] ** 2 + gravity[1] ** 2 + gravity[2] ** 2) + 1e-9


@compiled
def _rotation_signals(signals: Floats, rates_dps: Floats, reading_g: Floats, up: Floats) -> None:
    square = yaw = along_g = square_g = 0.0
    for axis in range(3):
        rate = rates_dps[axis] / _BRISK_DPS
        signals[RATE + axis], signals[SPIN + axis], signals[VERTICAL + axis] = rate, abs(rate), up[axis]
        square, yaw = square + rate * rate, yaw + rate * up[axis]
        square_g, along_g = square_g + reading_g[axis] ** 2, along_g + reading_g[axis] * up[axis]
    signals[SPEED], signals[YAW], signals[YAWING] = np.sqrt(square), yaw, abs(yaw)
    signals[LIFT], signals[LIFTING] = along_g - 1, abs(along_g - 1)
    signals[SHOVING] = np.sqrt(max(square_g - along_g**2, 0))


@compiled
def meal_is_over(spells_ns: Ints, time_ns: int) -> bool:
    """Whether no utensil has woken or moved for `MEAL_END_S`."""
    last_ns = LONG_AGO_NS
    for spells in spells_ns:
        last_ns = max(last_ns, spells[SENDING, 0], spells[MOVING, 1])
    return time_ns - last_ns > MEAL_END_S * NS_PER_S


@compiled
def remember(
    means: Floats,
    spells_ns: Ints,
    kept_g: Floats,
    utensils: Ints,
    times_ns: Ints,
    xyz_g: Floats,
    gyro_dps: Floats,
    movements: Bools,
) -> None:
    """Take samples into the memory, in place."""
    signals = np.ones(means.shape[2])
    for sample, utensil in enumerate(utensils):
        time_ns, reading = times_ns[sample], xyz_g[sample]
        spells, kept = spells_ns[utensil], kept_g[utensil]
        woke = time_ns - spells[SENDING, 1] > _PAUSES_S[SENDING] * NS_PER_S
        moved = movements[sample]
        if (woke or moved) and meal_is_over(spells_ns, time_ns):
            means.fill(0)
            spells_ns.fill(LONG_AGO_NS)
        if spells[SENDING, 1] == LONG_AGO_NS:
            kept[:], moved = reading, False
        gap_s = (time_ns - spells[SENDING, 1]) / NS_PER_S
        ticked = time_ns - spells[TICKED, 1] > _TICK_NS

        jolt_g = distance(reading, kept[LATEST])
        handled = min(jolt_g / _HANDLED_G, 1.0) ** 2
        for axis in range(3):
            if woke:
                kept[REST, axis] = kept[LATEST, axis]
            if ticked:
                kept[EARLIEST, axis], kept[EARLIER, axis] = kept[EARLIER, axis], kept[LATEST, axis]
            step = reading[axis] - kept[LATEST, axis]
            kept[LATEST, axis] += step * (1 - np.exp(-gap_s / _JERK_S))
            signals[POSE + axis], signals[JERK + axis] = reading[axis], abs(step)
            signals[HANDLED_POSE + axis] = handled * reading[axis]
            signals[HANDLED_SQUARES + axis] = handled * reading[axis] ** 2
        excess_g = np.sqrt(reading[0] ** 2 + reading[1] ** 2 + reading[2] ** 2) - 1
        signals[MOVED], signals[FORCE], signals[TILT] = moved, abs(excess_g), distance(reading, kept[REST])
        signals[HANDLED], signals[HANDLED_JERK] = handled, handled * jolt_g
        signals[HANDLED_NORM] = handled * excess_g
        rest, earlier = kept[REST], kept[EARLIER]
        signals[EXCESS], signals[STRIDE] = excess_g, distance(reading, earlier)
        signals[UPRIGHT] = reading[0] * rest[0] + reading[1] * rest[1] + reading[2] * rest[2]
        signals[SWIRL] = _volume(rest, reading, earlier)
        signals[CIRCLING] = abs(signals[SWIRL])

        if len(signals) == GYRO_SIGNALS:
            _follow_gravity(kept[GRAVITY], gyro_dps[sample], reading, gap_s)
            _rotation_signals(signals, gyro_dps[sample], reading, kept[GRAVITY])
        busy = moved & (means[utensil, 1, MOVED] > _BUSY_SHARE)
        small, middling, large = jolt_g > _JOLTS_G[0], jolt_g > _JOLTS_G[1], jolt_g > _JOLTS_G[2]
        for kind, goes_on in enumerate((True, moved, busy, small, middling, large, ticked)):
            if goes_on:
                if time_ns - spells[kind, 1] > _PAUSES_S[kind] * NS_PER_S:
                    spells[kind, 0] = time_ns
                spells[kind, 1] = time_ns
        for scale, scale_s in enumerate(SCALES_S):
            decay, weight = np.exp(-gap_s / scale_s), 1 - np.exp(-min(gap_s, _LONGEST_SAMPLE_S) / scale_s)
            for signal in range(len(signals)):
                means[utensil, scale, signal] *= decay
                means[utensil, scale, signal] += weight * signals[signal]


_EVERY = [f"{scale_s:g}s" for scale_s in SCALES_S]
_AXIS_COLUMNS = ("pose_change", "pose_40s", "mean_0.25s", "mean_1s", "mean_3s", "jerk_1s", "jerk_3s")
_HANDLING_COLUMNS = (*(f"{name}_{axis}" for axis in "xyz" for name in ("pose", "spread")), "jerk", "force")
COLUMN_NAMES = (
    *(f"{name}_{scale}" for scale in _EVERY for name in ("moved", "jerk", "jerk_share")),
    *(f"{name}_{scale}" for scale in _EVERY[:4] for name in ("awake", "tilt", "force", "jerk_trend")),
    *(f"{axis}_{name}" for axis in "xyz" for name in _AXIS_COLUMNS),
    *(f"pose_shift_{scale}" for scale in _EVERY[:4]),
    *(f"handled_{name}_{scale}" for scale in _EVERY[1:3] for name in _HANDLING_COLUMNS),
    *(f"handled_pose_{axis}_{scale}" for axis in "xyz" for scale in ("10s", "160s")),
    *("from_rest", "latest_x", "latest_y", "latest_z"),
    *(f"{tick}_{name}" for tick in ("earlier", "earliest") for name in ("step", "x", "y", "z")),
    *(f"{kind}_{name}" for kind in ("sending", "moving", "busy") for name in ("recency", "lag", "length")),
    *(f"{kind}_{scale}" for kind in ("woke", "small_jolt", "jolt", "large_jolt") for scale in ("1s", "6s")),
    *(
        f"{name}_{scale}"
        for scale in _EVERY[:3]
        for name in ("excess", "lean", "swirl", "stride", "circling")
    ),
)
"""For each utensil, in the order in which `describe` writes them. A time names a mean's scale."""
COLUMNS = len(COLUMN_NAMES)
_GYRO_NAMES = (
    *(f"{name}_{axis}" for name in ("rate", "spin") for axis in "xyz"),
    *("speed", "yaw", "yawing", "vertical_x", "vertical_y", "vertical_z", "lift", "lifting", "shoving"),
)
GYRO_COLUMN_NAMES = (
    *(f"gyro_{name}_{scale}" for scale in _EVERY[:4] for name in _GYRO_NAMES),
    *(f"gyro_heading_{scale}" for scale in _EVERY[2:5]),
)
"""These follow for each utensil, if any has a gyroscope."""

_SHORT_SCALES = 4
_FORGOTTEN_S = 300.0
_MOVING_RECENCY = COLUMN_NAMES.index("moving_recency")
_NEGLIGIBLE = 1e-4  # smaller numbers are slow to turn into half precision


@compiled
def describe(means: Floats, spells_ns: Ints, kept_g: Floats, end_ns: int, columns: int) -> Floats:
    """The memory as (utensils, columns) numbers of about unit size."""
    utensils, scales, signals = means.shape
    vectors = np.zeros((utensils, columns))
    if meal_is_over(spells_ns, end_ns):
        return vectors

    now, jerks = np.empty(means.shape), np.empty((utensils, scales))
    for utensil in range(utensils):
        asleep_s = _age_s(spells_ns[utensil, SENDING, 1], end_ns)
        for scale, scale_s in enumerate(SCALES_S):
            decay = np.exp(-min(asleep_s / scale_s, 30))
            for signal in range(signals):
                now[utensil, scale, signal] = means[utensil, scale, signal] * decay
            jerks[utensil, scale] = now[utensil, scale, JERK : JERK + 3].sum()

    all_jerks, latest_ns = jerks.sum(axis=0), [int(spells_ns[:, kind, 1].max()) for kind in range(JOLTED)]
    row = [0.0]
    for utensil in range(utensils):
        row.clear()
        _add_movement(row, now[utensil], jerks[utensil], all_jerks)
        _add_poses(row, now[utensil])
        _add_handling(row, now[utensil])
        _add_readings(row, kept_g[utensil], spells_ns[utensil, SENDING, 1], end_ns)
        _add_spells(row, spells_ns[utensil], latest_ns, end_ns)
        _add_invariants(row, now[utensil])
        if signals == GYRO_SIGNALS:
            _add_rotation(row, now[utensil])
        for column in range(columns):
            vectors[utensil, column] = row[column] * (abs(row[column]) > _NEGLIGIBLE)
    return vectors


@compiled
def _age_s(time_ns: int, end_ns: int) -> float:
    return max(end_ns - time_ns, 0) / NS_PER_S


@compiled
def _add_movement(row: list[float], mean: Floats, jerk: Floats, all_jerks: Floats) -> None:
    for scale in range(len(SCALES_S)):
        row.append(np.sqrt(mean[scale, MOVED]))
        row.append(np.log1p(jerk[scale] / (0.05 if scale < _SHORT_SCALES else 0.01)))
        row.append(jerk[scale] / (all_jerks[scale] + 0.02))
    for scale in range(_SHORT_SCALES):
        row.append(np.sqrt(mean[scale, AWAKE]))
        row.append(mean[scale, TILT])
        row.append(np.log1p(mean[scale, FORCE] / 0.05))
        row.append(np.log((jerk[scale] + 0.02) / (jerk[scale + 1] + 0.02)))


@compiled
def _add_poses(row: list[float], mean: Floats) -> None:
    """Each axis by itself, and how the pose while awake has changed from one scale to another."""
    pose, lately = np.empty((len(SCALES_S), 3)), np.sqrt(mean[3, AWAKE])
    for axis in range(3):
        for scale in range(len(SCALES_S)):
            pose[scale, axis] = mean[scale, POSE + axis] / (mean[scale, AWAKE] + 1e-6)
        row.append(lately * (pose[1, axis] - pose[4, axis]))
        row.append(np.sqrt(mean[4, AWAKE]) * pose[4, axis])
        for scale in range(3):
            row.append(mean[scale, POSE + axis])
        for scale in range(1, 3):
            row.append(np.log1p(mean[scale, JERK + axis] / 0.03))
    for scale in range(_SHORT_SCALES):
        row.append(lately * distance(pose[scale], pose[scale + 2]))


@compiled
def _add_handling(row: list[float], mean: Floats) -> None:
    """How it is held and moved while in use, against this cook's habit over the longest scale."""
    habit, practice = mean[-1], mean[-1, HANDLED] + 0.002
    for scale in (1, 2):
        use = mean[scale, HANDLED] + 1e-6
        sure = mean[scale, HANDLED] / (use + 0.15)
        for axis in range(3):
            pose = mean[scale, HANDLED_POSE + axis] / use
            row.append(2 * sure * (pose - habit[HANDLED_POSE + axis] / practice))
            row.append(3 * sure * np.sqrt(max(mean[scale, HANDLED_SQUARES + axis] / use - pose**2, 0)))
        row.append(2 * sure * (mean[scale, HANDLED_JERK] / use - habit[HANDLED_JERK] / practice))
        row.append(3 * sure * mean[scale, HANDLED_NORM] / use)
    for axis in range(3):
        row.append(mean[3, HANDLED_POSE + axis] / (mean[3, HANDLED] + 0.1))
        row.append(habit[HANDLED_POSE + axis] / practice)


@compiled
def _add_readings(row: list[float], kept: Floats, sent_ns: int, end_ns: int) -> None:
    known, fresh = sent_ns != LONG_AGO_NS, np.exp(-min(_age_s(sent_ns, end_ns) / 0.5, 30))
    row.append(known * distance(kept[LATEST], kept[REST]))
    for axis in range(3):
        row.append(known * kept[LATEST, axis])
    for tick in (EARLIER, EARLIEST):
        row.append(known * fresh * np.sqrt(distance(kept[LATEST], kept[tick])))
        for axis in range(3):
            row.append(known * fresh * kept[tick, axis])


@compiled
def _add_spells(row: list[float], spells_ns: Ints, latest_ns: list[int], end_ns: int) -> None:
    """`latest_ns` is the end of any utensil's last spell of each kind."""
    for kind, last_ns in enumerate(latest_ns):
        age_s = min(_age_s(spells_ns[kind, 1], end_ns), _FORGOTTEN_S)
        lasted_s = min(_age_s(spells_ns[kind, 0], spells_ns[kind, 1]), _FORGOTTEN_S)
        row.append(np.log((_FORGOTTEN_S + 0.5) / (age_s + 0.5)))
        row.append(np.log((min(_age_s(last_ns, end_ns), _FORGOTTEN_S) + 0.5) / (age_s + 0.5)))
        row.append(np.log1p(lasted_s) * np.exp(-age_s / 10))
    for kind in (SENDING, JOLTED, JOLTED + 1, JOLTED + 2):
        age_s = _age_s(spells_ns[kind, 0], end_ns)
        for scale_s in (1.0, 6.0):
            row.append(np.exp(-min(age_s / scale_s, 30)))


@compiled
def _add_invariants(row: list[float], means: Floats) -> None:
    """What is left to go on when a sensor has been mounted at another angle."""
    for mean in means[:3]:
        awake = mean[AWAKE] + 0.05
        row.append(np.tanh(4 * mean[EXCESS] / awake))
        row.append((mean[AWAKE] - mean[UPRIGHT]) / awake)
        row.append(np.tanh(10 * mean[SWIRL] / awake))
        row.append(np.log1p(mean[STRIDE] / awake / 0.1))
        row.append(np.log1p(mean[CIRCLING] / awake / 0.03))


@compiled
def _add_rotation(row: list[float], means: Floats) -> None:
    for scale in range(_SHORT_SCALES):
        for signal in range(RATE, GYRO_SIGNALS):
            mean = means[scale, signal]
            if VERTICAL <= signal < LIFT:
                row.append(mean)
            elif signal < SPIN or signal in (YAW, LIFT):
                row.append(np.tanh((8 if signal == LIFT else 2) * mean * np.sqrt(SCALES_S[scale])))
            else:
                row.append(np.log1p(mean / (0.1 if signal < LIFT else 0.04)))
    for scale in range(2, 5):  # how far it has turned from the way that it has lately faced
        row.append(2 * np.tanh(means[scale, YAW] * SCALES_S[scale] * _BRISK_DPS / 120))


HISTORY = "history"


def just_moved(histories: Floats, within_s: float = 1.01) -> Bools:
    """Which of the (..., columns) histories are of a utensil that has moved lately."""
    return np.asarray(histories[..., _MOVING_RECENCY] >= np.log((_FORGOTTEN_S + 0.5) / (within_s + 0.5)))


class History(Feature):
    """Decaying means of each utensil's movement and pose, and how long ago it was used."""

    needs = MOTION

    def __init__(self, settings: Settings, streams: Sequence[Stream], codebook: Floats | None = None) -> None:
        super().__init__(settings, streams, codebook)
        gyroscopes = [stream.gyroscope for stream in streams if stream.kind == "motion"]
        gyroscope, self._bare = any(gyroscopes), np.flatnonzero(np.logical_not(gyroscopes))
        self._names = COLUMN_NAMES + GYRO_COLUMN_NAMES * gyroscope
        self.memory = blank_memory(len(self.utensils), GYRO_SIGNALS if gyroscope else SIGNALS)

    @property
    def columns(self) -> list[str]:
        return self.for_each_utensil(self._names)

    @property
    def parts(self) -> int:
        return len(self.utensils)

    def update(self, observation: Observation) -> None:
        if len(observation.samples.utensils):
            self._remember(observation.samples)

    def vector(self, end_ns: int) -> Floats:
        vectors = describe(*self.memory, end_ns, len(self._names))
        if len(self._names) > COLUMNS:
            vectors[self._bare, COLUMNS:] = 0  # as in training, whatever sensor is there now
        return vectors.ravel()

    def replay(self, samples: SampleTable, ends_ns: Ints) -> Floats:
        """The vector at each of the sorted ends, from sorted samples, without the observations between."""
        vectors = np.empty((len(ends_ns), self.size), np.float32)
        start = 0
        for row, stop in enumerate(np.searchsorted(samples.times_ns, ends_ns, "right")):
            self._remember(samples, slice(start, stop))
            vectors[row], start = self.vector(ends_ns[row]), stop
        return vectors

    def _remember(self, samples: SampleTable, rows: slice = slice(None)) -> None:
        columns: list[np.ndarray] = [column[rows] for column in samples]
        remember(*self.memory, *columns)
