"""The memory as numbers of about unit size, for a classifier. Sleep counts as 0 in the means."""

import numpy as np

from worktop.models.accelerometers import LONG_AGO_NS
from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.features.history.memory import (
    AWAKE,
    CIRCLING,
    EARLIER,
    EARLIEST,
    EXCESS,
    FORCE,
    HANDLED,
    HANDLED_JERK,
    HANDLED_NORM,
    HANDLED_POSE,
    HANDLED_SQUARES,
    JERK,
    JOLTED,
    LATEST,
    MOVED,
    POSE,
    REST,
    SCALES_S,
    SENDING,
    STRIDE,
    SWIRL,
    TILT,
    UPRIGHT,
    distance,
    meal_is_over,
)
from worktop.models.inputs import NS_PER_S

COLUMNS = 125
"""For each utensil."""

_SHORT_SCALES = 4
_FORGOTTEN_S = 300.0
_NEGLIGIBLE = 1e-4  # smaller numbers are slow to turn into half precision


@compiled
def describe(means: Floats, spells_ns: Ints, kept_g: Floats, end_ns: int) -> Floats:
    """(utensils, COLUMNS)."""
    utensils, scales, signals = means.shape
    vectors = np.zeros((utensils, COLUMNS))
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

    all_jerks, latest_ns = jerks.sum(axis=0), [spells_ns[:, kind, 1].max() for kind in range(JOLTED)]
    row = [0.0]
    for utensil in range(utensils):
        row.clear()
        _add_movement(row, now[utensil], jerks[utensil], all_jerks)
        _add_poses(row, now[utensil])
        _add_handling(row, now[utensil])
        _add_readings(row, kept_g[utensil], spells_ns[utensil, SENDING, 1], end_ns)
        _add_spells(row, spells_ns[utensil], latest_ns, end_ns)
        _add_invariants(row, now[utensil])
        for column in range(COLUMNS):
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
