"""How the training meals went: how long each activity lasts, and which comes next."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.inputs import NS_PER_S
from worktop.models.labels import segments

_PAUSE_S = 4.0
_UNSEEN_COUNT = 0.5


class Habits(NamedTuple):
    durations_s: Floats
    """Each class's mean. `null` counts as a short pause, however long the kitchen was left empty."""
    follows: Floats
    """(classes, classes): the chance that the column's activity is the next after the row's."""


def habits_of(meals: Iterable[tuple[Ints, Ints]], classes: int, null: int) -> Habits:
    """A meal is the times and true classes of its moments."""
    totals_s, runs = np.zeros((2, classes))
    pairs = np.full((classes, classes), _UNSEEN_COUNT) * (np.arange(classes) != null)
    for times_ns, truth in meals:
        named, starts, ends = segments(truth, null)
        np.add.at(totals_s, named, (times_ns.take(ends, mode="clip") - times_ns[starts]) / NS_PER_S)
        np.add.at(runs, named, 1)
        np.add.at(pairs, (named[:-1], named[1:]), 1)
    durations_s = np.divide(totals_s, runs, out=np.full(classes, _PAUSE_S), where=totals_s > 0)
    return Habits(durations_s, pairs / pairs.sum(axis=1, keepdims=True))
