"""The sample of labelled windows that a classifier is fitted to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.classifiers.classifier import Classifier, Lesson
from worktop.models.labels import UNLABELLED
from worktop.models.model import Grouping
from worktop.models.settings.learning import ClassifierSettings
from worktop.models.training.cache import code_digest, digest
from worktop.models.training.trace import Trace
from worktop.models.training.vectors import Layout, vectors_of
from worktop.models.training.workshop import Workshop

_MIN_GROUPS = 3


class Windows(NamedTuple):
    features: dict[str, Floats]
    """Each feature's (windows, size) vectors."""
    truth: Ints
    groups: Ints
    grouping: Grouping
    moments: Ints
    """Each window's place among the moments of the traces, end to end."""
    varied: Lesson | None = None

    def vectors(self, names: Sequence[str]) -> Floats:
        return np.hstack([self.features[name] for name in names])


def draw(truth: Ints, settings: ClassifierSettings) -> Ints:
    """Which moments to train on: evenly spaced within each class, so that windows overlap least."""
    classes, counts = np.unique(truth[truth != UNLABELLED], return_counts=True)
    shares = counts ** (1 - settings.balance)
    quotas = np.clip(np.round(settings.samples * shares / shares.sum()), 1, counts).astype(int)
    chosen = [
        np.flatnonzero(truth == number)[((np.arange(quota) + 0.5) * count / quota).astype(int)]
        for number, count, quota in zip(classes, counts, quotas, strict=True)
    ]
    return np.sort(np.concatenate(chosen))


def sample_windows(
    traces: Sequence[Trace], truth: Ints, names: Sequence[str], layout: Layout, workshop: Workshop
) -> Windows:
    """`truth` is the class of every moment of the traces, end to end."""
    chosen = draw(truth, layout.settings.classifier)
    starts = np.cumsum([0, *(len(trace.times_ns) for trace in traces)])
    sources = np.searchsorted(starts, chosen, "right") - 1
    tasks = [(traces[n], names, layout, chosen[sources == n] - starts[n]) for n in np.unique(sources)]
    found = workshop.map("extracting features", _extract, tasks)
    features = {name: np.concatenate([vectors[name] for vectors in found]) for name in names}
    subjects = np.unique([trace.example.subject for trace in traces], return_inverse=True)[1]
    return Windows(features, truth[chosen], *groups_of(subjects[sources], sources, truth[chosen]), chosen)


def groups_of(subjects: Ints, recordings: Ints, truth: Ints) -> tuple[Ints, Grouping]:
    """What to hold out together: subjects; with under three, recordings; with one, blocks of time.

    Each class is cut into blocks by itself, since a meal may hold it only once.
    """
    if len(np.unique(subjects)) >= _MIN_GROUPS:
        return subjects, "subjects"
    if len(np.unique(recordings)) > 1:
        return recordings, "recordings"
    blocks = np.zeros_like(truth)
    for number in np.unique(truth):
        members = np.flatnonzero(truth == number)
        blocks[members] = np.arange(len(members)) * _MIN_GROUPS // len(members)
    return blocks, "blocks of time"


def lesson_key(classifier: Classifier, windows: Windows) -> tuple[object, ...]:
    """All that decides what this classifier learns from these windows."""
    features = (windows.features[block.feature] for block in classifier.blocks)
    masses = () if classifier.masses is None else (classifier.masses,)
    return (
        code_digest("classifiers", "training"),
        (classifier.settings, classifier.blocks, classifier.classes),
        digest(*features, windows.truth, windows.groups, *masses, *(classifier.varied or ())),
    )


def _extract(trace: Trace, names: Sequence[str], layout: Layout, rows: Ints) -> dict[str, Floats]:
    return {name: vectors_of(trace, [name], layout, rows) for name in names}
