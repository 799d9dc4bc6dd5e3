"""Shapes of motion that come and go without moving a thing for good."""

import numpy as np

from worktop.drivers.simulator.motion import Shape, Track, pose
from worktop.models.arrays import Floats

TURN = 2 * np.pi
_HARDEST_KNOCK_G = 6


def wander(rng: np.random.Generator, size: Floats, low_hz: float, high_hz: float) -> Shape:
    """Unrepeating motion in a band, with standard deviation `size` in each part of the pose."""
    rates = TURN * np.geomspace(low_hz, high_hz, 4)[:, None] * rng.uniform(0.85, 1.15, (4, 6))
    phases = rng.uniform(0, TURN, (4, 6))
    weights = rates[0] / rates
    weights *= size / np.sqrt((weights**2).sum(axis=0) / 2)
    return lambda t: np.einsum("nwp,wp->np", np.sin(t[:, None, None] * rates + phases), weights)


def cycle(
    rng: np.random.Generator, rate_hz: float, along: Floats, across: Floats, unevenness: float
) -> Shape:
    """Lopsided loops with half-axes `along` and `across`, whose tempo and size drift."""
    drift = wander(rng, unevenness * pose(5, 1.5, 1.5), 0.12, 0.6)
    start, skew = rng.uniform(0, TURN, 2)

    def shape(t: Floats) -> Floats:
        early, longer, wider = drift(t).T[:3, :, None]
        phase = start + TURN * rate_hz * t[:, None] + early
        stroke = np.sin(phase) + unevenness * np.sin(2 * phase + skew)
        loops: Floats = (1 + longer) * stroke * along + (1 + wider) * np.cos(phase) * across
        return loops

    return shape


def knock(rng: np.random.Generator, track: Track, time_s: float, strength_g: float) -> None:
    """The short ringing of something that hits something else."""
    rate = TURN * rng.uniform(13, 21)
    size = (
        min(strength_g, _HARDEST_KNOCK_G)
        * 9.81
        / rate**2
        * rng.normal(pose(z=1), pose(0.4, 0.4, 0.2, 4, 4, 8))
    )
    track.gesture(time_s, time_s + 0.25, lambda t: np.outer(np.exp(-t / 0.07) * np.sin(rate * t), size), 0.04)
