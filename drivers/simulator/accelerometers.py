"""What an accelerometer fixed in a moving utensil reads."""

from typing import NamedTuple

import numpy as np

from worktop.drivers.simulator.motion import Track, locate, rotations
from worktop.drivers.wax3.packet import COUNTS_PER_G
from worktop.models.arrays import Floats, Ints

GRAVITY_M_S2 = 9.80665
RATE_HZ = 50

_COUNTS_PER_STEP = 8
"""The factory range of ±16 g resolves 1/32 g."""
_NOISE_G = 0.012

MOUNTS = {
    "knife": (-0.025, 0.003, 0.002),
    "large_spoon": (-0.025, -0.003, 0.002),
    "peeler": (-0.02, 0.003, 0.003),
    "small_spoon": (-0.008, 0.002, 0.004),
    "dressing_glass": (-0.03, 0.0, -0.02),
    "oil_bottle": (-0.027, 0.008, -0.04),
    "pepper_dispenser": (-0.018, 0.005, -0.02),
}
"""Where each sensor sits in its utensil, in metres. Its axes are the utensil's."""

UTENSILS = {name: device_id for device_id, name in enumerate(MOUNTS, start=1)}
"""Each instrumented utensil's WAX3 device id."""


class Readings(NamedTuple):
    times_s: Floats
    counts: Ints
    """(n, 3), in 1/256 g."""


def proper_acceleration_g(track: Track, name: str, times_s: Floats) -> Floats:
    """(n, 3) acceleration of the sensor's own point, with gravity, in the sensor's axes."""
    step_s = 1e-3
    before, now, after = (track.at(times_s + shift_s) for shift_s in (-step_s, 0, step_s))
    mount = MOUNTS[name]
    felt = (locate(before, mount) - 2 * locate(now, mount) + locate(after, mount)) / step_s**2 / GRAVITY_M_S2
    felt[:, 2] += 1
    return np.asarray(np.einsum("nij,ni->nj", rotations(now), felt))


def read(track: Track, name: str, duration_s: float, rng: np.random.Generator) -> Readings:
    """Sample as one device would, with its own clock rate and zero offsets, which never change."""
    device = np.random.default_rng([2, UTENSILS[name]])
    period_s = device.uniform(0.99, 1.01) / RATE_HZ
    times_s = np.arange(rng.uniform(0, period_s), duration_s, period_s)
    xyz_g = proper_acceleration_g(track, name, times_s) + device.normal(0, 0.04, 3)
    xyz_g += rng.normal(0, _NOISE_G, xyz_g.shape)
    steps = np.rint(xyz_g * COUNTS_PER_G / _COUNTS_PER_STEP).clip(-512, 511)
    return Readings(times_s, steps.astype(np.int64) * _COUNTS_PER_STEP)
