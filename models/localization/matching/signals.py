"""Motion as the camera and as the accelerometers report it, smoothed alike so that it can be compared.

Both pass through the same chain of four one-pole filters. That gives them one bandwidth and one delay at
any rates, needs no look-ahead, and yields derivatives as the differences between stages.
"""

from typing import NamedTuple

import numpy as np

from worktop.models.accelerometers import GRAVITY_M_S2, LONG_AGO_NS, Readings
from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.inputs import NS_PER_S

QUICK_S = 0.032
SLOW_S = 0.05
"""Time constants of a stage. Direction needs the quick chain; a norm is noisy, and needs the slow one."""

_ASLEEP_S = 0.25
_JERK_PER_SPEED = 35.0  # in 1/s², for a hand at work


class Motion(NamedTuple):
    """One row for each track or utensil, in metres and seconds."""

    norm: Floats
    """Of proper acceleration."""
    jerk: Floats
    """(rows, 3)"""
    speed: Floats
    """For a utensil, the speed that usually goes with its jerk."""


class Seen:
    """The tracks' motion. A track's past is its parent's."""

    def __init__(self, lift_m_s2: Floats) -> None:
        self._lift = lift_m_s2
        self._stages: Floats | None = None

    def advance(self, parents: Ints | None, own_m_s: Floats, pooled_m_s: Floats, elapsed_s: float) -> Motion:
        """Jerk and speed come from each track's `own_m_s`, and the norm from `pooled_m_s`."""
        velocities = np.concatenate((own_m_s, pooled_m_s), axis=1, dtype=np.float32)
        if parents is None or self._stages is None:
            stages = np.repeat(velocities[:, :, None], 4, axis=2)
        else:
            stages = self._stages.take(parents, axis=0)
        # The first frame has no velocities, and starting from rest would look like a jolt.
        self._stages = None if parents is None else stages
        return Motion(*_see(stages, velocities, elapsed_s, self._lift))


class Felt:
    """The accelerometers' motion."""

    def __init__(self, utensils: int) -> None:
        self._stages = np.zeros((utensils, 7, 4), np.float32)
        self._times_ns = np.full(utensils, LONG_AGO_NS, np.int64)

    def advance(self, readings: Readings) -> Motion:
        return Motion(*_feel(self._stages, self._times_ns, *readings))


@compiled
def _smooth(stages: Floats, row: int, channel: int, value: float, steps: float, decay: float) -> None:
    """Advance a chain exactly, by `steps` time constants of constant input; `decay` is exp(-steps)."""
    a, b = stages[row, channel, 0] - value, stages[row, channel, 1] - value
    c, d = stages[row, channel, 2] - value, stages[row, channel, 3] - value
    stages[row, channel, 0] = value + decay * a
    stages[row, channel, 1] = value + decay * (b + steps * a)
    stages[row, channel, 2] = value + decay * (c + steps * (b + steps / 2 * a))
    stages[row, channel, 3] = value + decay * (d + steps * (c + steps / 2 * (b + steps / 3 * a)))


@compiled
def _see(stages: Floats, velocities: Floats, elapsed_s: float, lift: Floats) -> tuple[Floats, Floats, Floats]:
    tracks = len(stages)
    norm, jerk, speed = (
        np.empty(tracks, np.float32),
        np.empty((tracks, 3), np.float32),
        np.empty(tracks, np.float32),
    )
    quick, slow = elapsed_s / QUICK_S, elapsed_s / SLOW_S
    quick_decay, slow_decay = np.exp(-quick), np.exp(-slow)
    for track in range(tracks):
        squared_norm = squared_speed = 0.0
        for axis in range(3):
            _smooth(stages, track, axis, velocities[track, axis], quick, quick_decay)
            _smooth(stages, track, 3 + axis, velocities[track, 3 + axis], slow, slow_decay)
            bend = stages[track, axis, 1] - 2 * stages[track, axis, 2] + stages[track, axis, 3]
            jerk[track, axis] = bend / QUICK_S**2
            squared_speed += stages[track, axis, 3] ** 2
            squared_norm += (
                (stages[track, 3 + axis, 2] - stages[track, 3 + axis, 3]) / SLOW_S + lift[axis]
            ) ** 2
        norm[track], speed[track] = np.sqrt(squared_norm), np.sqrt(squared_speed)
    return norm, jerk, speed


@compiled
def _feel(
    stages: Floats, last_ns: Ints, utensils: Ints, times_ns: Ints, xyz_g: Floats
) -> tuple[Floats, Floats, Floats]:
    """Channels are the axes through the quick chain, then the axes and their norm through the slow one."""
    for sample, utensil in enumerate(utensils):
        elapsed_s = (times_ns[sample] - last_ns[utensil]) / NS_PER_S
        if last_ns[utensil] == LONG_AGO_NS:
            elapsed_s = 100 * SLOW_S
        elif elapsed_s > _ASLEEP_S:
            elapsed_s = QUICK_S  # it lay still until just now
        last_ns[utensil] = times_ns[sample]
        size = np.sqrt(xyz_g[sample, 0] ** 2 + xyz_g[sample, 1] ** 2 + xyz_g[sample, 2] ** 2)
        for channel in range(7):
            steps = elapsed_s / (QUICK_S if channel < 3 else SLOW_S)
            value = GRAVITY_M_S2 * (size if channel == 6 else xyz_g[sample, channel % 3])
            _smooth(stages, utensil, channel, value, steps, np.exp(-steps))
    count = len(stages)
    norm, jerk, speed = (
        np.empty(count, np.float32),
        np.empty((count, 3), np.float32),
        np.empty(count, np.float32),
    )
    for utensil in range(count):
        squared_norm = squared_jerk = 0.0
        for axis in range(3):
            jerk[utensil, axis] = (stages[utensil, axis, 2] - stages[utensil, axis, 3]) / QUICK_S
            squared_jerk += jerk[utensil, axis] ** 2
            squared_norm += stages[utensil, 3 + axis, 3] ** 2
        # Turning shortens the smoothed vector and shaking lengthens the smoothed norm: the truth is between.
        norm[utensil] = (np.sqrt(squared_norm) + stages[utensil, 6, 3]) / 2
        speed[utensil] = np.sqrt(squared_jerk) / _JERK_PER_SPEED
    return norm, jerk, speed
