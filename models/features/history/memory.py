"""What is kept of each utensil's readings: decaying means, a few clocks and a few readings."""

import numpy as np

from worktop.models.accelerometers import LONG_AGO_NS
from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.inputs import NS_PER_S

MEAL_END_S = 120.0
SCALES_S = (0.25, 1.0, 3.0, 10.0, 40.0, 160.0)

# What is averaged at every scale; poses and jerk have three axes. The HANDLED ones are weighted by how
# surely the utensil is in a hand, so that lying still does not dilute how it is used.
AWAKE, MOVED, FORCE, TILT, POSE, JERK = 0, 1, 2, 3, 4, 7
HANDLED, HANDLED_JERK, HANDLED_NORM, HANDLED_POSE, HANDLED_SQUARES = 10, 11, 12, 13, 16
# These are the same however the sensor is mounted: the norm less gravity, the part along the pose at rest,
# the step since the last tick, and how far that step circles the pose at rest, with and without its sign.
EXCESS, UPRIGHT, STRIDE, SWIRL, CIRCLING, SIGNALS = 19, 20, 21, 22, 23, 24
# The kinds of spell: sending, moving at all, and moving for much of the last second. The rest last one
# sample: three sizes of jolt, and a tick, which spaces out the earlier readings alike at any rate.
SENDING, MOVING, BUSY, JOLTED, TICKED, KINDS = 0, 1, 2, 3, 6, 7
# Readings that are kept: the latest, smoothed; the last before a sleep; the one at the last movement;
# and the smoothed one as each of the last two ticks began.
LATEST, REST, ANCHOR, EARLIER, EARLIEST = range(5)

_PAUSES_S = (1.0, 3.0, 3.0, 0.0, 0.0, 0.0, 0.0)  # that end a spell of each kind
_JOLTS_G = (0.07, 0.35, 0.7)
_MOVED_G = 0.15
_HANDLED_G = 0.2
_BUSY_SHARE = 0.35
_LONGEST_SAMPLE_S = 0.2
_JERK_S = 0.05  # jerk is the step from a mean over this long, so that it depends little on the rate
_TICK_NS = 190_000_000


def blank_memory(utensils: int) -> tuple[Floats, Ints, Floats]:
    """Means, the start and end of the last spell of each kind, and kept readings."""
    return (
        np.zeros((utensils, len(SCALES_S), SIGNALS)),
        np.full((utensils, KINDS, 2), LONG_AGO_NS),
        np.zeros((utensils, EARLIEST + 1, 3)),
    )


@compiled
def distance(first: Floats, second: Floats) -> float:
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
def meal_is_over(spells_ns: Ints, time_ns: int) -> bool:
    last_ns = LONG_AGO_NS
    for spells in spells_ns:
        last_ns = max(last_ns, spells[SENDING, 0], spells[MOVING, 1])
    return time_ns - last_ns > MEAL_END_S * NS_PER_S


@compiled
def remember(
    means: Floats, spells_ns: Ints, kept_g: Floats, utensils: Ints, times_ns: Ints, xyz_g: Floats
) -> None:
    signals = np.ones(SIGNALS)
    for sample, utensil in enumerate(utensils):
        time_ns, reading = times_ns[sample], xyz_g[sample]
        spells, kept = spells_ns[utensil], kept_g[utensil]
        woke = time_ns - spells[SENDING, 1] > _PAUSES_S[SENDING] * NS_PER_S
        moved = distance(reading, kept[ANCHOR]) > _MOVED_G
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
            if moved:
                kept[ANCHOR, axis] = reading[axis]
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

        busy = moved & (means[utensil, 1, MOVED] > _BUSY_SHARE)
        small, middling, large = jolt_g > _JOLTS_G[0], jolt_g > _JOLTS_G[1], jolt_g > _JOLTS_G[2]
        for kind, goes_on in enumerate((True, moved, busy, small, middling, large, ticked)):
            if goes_on:
                if time_ns - spells[kind, 1] > _PAUSES_S[kind] * NS_PER_S:
                    spells[kind, 0] = time_ns
                spells[kind, 1] = time_ns
        for scale, scale_s in enumerate(SCALES_S):
            decay, weight = np.exp(-gap_s / scale_s), 1 - np.exp(-min(gap_s, _LONGEST_SAMPLE_S) / scale_s)
            for signal in range(SIGNALS):
                means[utensil, scale, signal] *= decay
                means[utensil, scale, signal] += weight * signals[signal]
