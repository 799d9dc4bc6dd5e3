"""Recognition scores, pooled over recordings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.evaluation.outcome import Outcome
from worktop.models.inputs import NS_PER_S
from worktop.models.labels import UNLABELLED, Segments, null_among, segments

_OVERLAPS = (10, 25, 50)
_CALIBRATION_BINS = 10


def scores(outcomes: Sequence[Outcome], classes: Sequence[str]) -> dict[str, Any]:
    """Precision, recall and f as in thesis 7.2.1. Edit and F1 are in per cent and leave out `null`."""
    counts = confusion(outcomes, len(classes))
    truth = np.concatenate([outcome.truth for outcome in outcomes])
    each = by_class(outcomes, classes).values()
    precision, recall = (float(np.mean([one[name] for one in each])) for name in ("precision", "recall"))

    null = null_among(classes)
    pairs = [(segments(outcome.truth, null), segments(outcome.labels, null)) for outcome in outcomes]
    delays = np.concatenate([detection_delays_s(outcome, null) for outcome in outcomes])
    return {
        "precision": precision,
        "recall": recall,
        "f": _harmonic_mean(precision, recall),
        "accuracy": float(counts.trace() / len(truth)),
        "edit": float(np.mean([edit_score(true.classes, said.classes) for true, said in pairs])),
        **{f"f1_at_{overlap}": segment_f1(pairs, overlap / 100) for overlap in _OVERLAPS},
        "delay_median_s": float(np.median(delays)) if len(delays) else None,
        "delay_p90_s": float(np.percentile(delays, 90)) if len(delays) else None,
        "calibration_error": calibration_error(np.concatenate([o.posteriors for o in outcomes]), truth),
    }


def confusion(outcomes: Sequence[Outcome], classes: int) -> Ints:
    """Moments by true class (rows) and label (columns)."""
    cells = [(outcome.truth * classes + outcome.labels)[outcome.labels != UNLABELLED] for outcome in outcomes]
    return np.bincount(np.concatenate(cells), minlength=classes**2).reshape(classes, classes)


def by_class(outcomes: Sequence[Outcome], classes: Sequence[str]) -> dict[str, dict[str, float]]:
    """For each class that occurs. One that was never said has a precision of 0."""
    counts = confusion(outcomes, len(classes))
    found = {}
    for number, moments in enumerate(np.bincount(np.concatenate([o.truth for o in outcomes])).tolist()):
        if moments:
            hits = int(counts[number, number])
            precision, recall = hits / max(int(counts[:, number].sum()), 1), hits / moments
            f = _harmonic_mean(precision, recall)
            found[classes[number]] = {"precision": precision, "recall": recall, "f": f, "moments": moments}
    return found


def _harmonic_mean(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if recall else 0.0


def edit_score(true: Ints, said: Ints) -> float:
    """Lea et al. (2016): 100 for the right steps in the right order, whatever their timing."""
    return 100 * (1 - _levenshtein(true, said) / max(len(true), len(said), 1))


def segment_f1(pairs: Sequence[tuple[Segments, Segments]], overlap: float) -> float:
    """Lea et al. (2017): a true segment is found once, by one whose intersection over union is enough."""
    found = total = 0
    for true, said in pairs:
        total += len(true.classes) + len(said.classes)
        hits = set()
        for label, start, end in zip(*said, strict=True):
            shared = np.minimum(true.ends, end) - np.maximum(true.starts, start)
            ratios = (
                shared
                / (np.maximum(true.ends, end) - np.minimum(true.starts, start))
                * (true.classes == label)
            )
            if len(ratios) and ratios.max() >= overlap:
                hits.add(int(ratios.argmax()))
        found += len(hits)
    return 200 * found / total if total else 100.0


def detection_delays_s(outcome: Outcome, null: int) -> Floats:
    """For each true activity that is recognized before it ends, how long that took, look-ahead included."""
    delays = []
    for label, start, end in zip(*segments(outcome.truth, null), strict=True):
        right = np.flatnonzero(outcome.labels[start:end] == label)
        if len(right):
            delays.append((outcome.times_ns[start + right[0]] - outcome.times_ns[start]) / NS_PER_S)
    return np.asarray(np.add(delays, outcome.look_ahead_s))


def calibration_error(posteriors: Floats, truth: Ints) -> float:
    """The mean gap between the top class's probability and how often it is right, over ten bins."""
    confidence = posteriors.max(axis=1)
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    gaps = (confidence - (posteriors.argmax(axis=1) == truth)) * (confidence > 0)
    return float(np.abs(np.bincount(bins, gaps)).sum() / max(np.count_nonzero(confidence), 1))


@compiled
def _levenshtein(first: Ints, second: Ints) -> int:
    costs = np.arange(len(second) + 1)
    for row in range(len(first)):
        diagonal, costs[0] = costs[0], row + 1
        for column in range(len(second)):
            replaced = diagonal + (first[row] != second[column])
            diagonal = costs[column + 1]
            costs[column + 1] = min(replaced, diagonal + 1, costs[column] + 1)
    return int(costs[-1])
