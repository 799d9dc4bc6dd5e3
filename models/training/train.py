"""Trains a model."""

from collections.abc import Sequence

import numpy as np

from worktop.models.arrays import Ints
from worktop.models.errors import WorktopError
from worktop.models.features import sensors_needed
from worktop.models.labels import NULL, UNLABELLED, classes_at
from worktop.models.model import Head, Model, new_head
from worktop.models.rig import MAX_CLASSES, Sensors
from worktop.models.settings import Settings
from worktop.models.training.codebooks import learn_codebooks
from worktop.models.training.example import Example
from worktop.models.training.plan import Plan, plan_for
from worktop.models.training.trace import Trace, trace_of
from worktop.models.training.windows import Windows, sample_windows
from worktop.models.training.workshop import Workshop


def train(examples: Sequence[Example], settings: Settings, workshop: Workshop) -> Model:
    plan = plan_for(examples, settings)
    return fit(perceive(examples, plan.settings, plan.features, workshop), plan, workshop)


def perceive(
    examples: Sequence[Example], settings: Settings, features: Sequence[str], workshop: Workshop
) -> list[Trace]:
    workshop.tidy()
    tasks = [(example, settings, features, workshop.cache) for example in examples]
    return workshop.map("reading recordings", trace_of, tasks)


def fit(traces: Sequence[Trace], plan: Plan, workshop: Workshop) -> Model:
    settings = plan.settings
    classes = classes_in(traces, sensors_needed(plan.features))
    truth = truth_of(traces, classes, sensors_needed(plan.features))
    codebooks = learn_codebooks(traces, settings, plan.features, workshop)
    windows = sample_windows(traces, truth, settings, plan.features, plan.utensils, codebooks, workshop)
    untrained = [new_head(settings, features, len(plan.utensils), len(classes)) for features in plan.heads]
    heads = workshop.map("fitting classifiers", _fitted, [(head, windows) for head in untrained])
    prior = np.ones(len(classes))
    if settings.classifier.natural_prior:
        prior = np.bincount(truth[truth != UNLABELLED]) / np.bincount(windows.truth)
    return Model(settings, plan.utensils, classes, plan.provenance, codebooks, tuple(heads), prior)


def truth_of(traces: Sequence[Trace], classes: Sequence[str], needs: Sensors) -> Ints:
    """The class of every moment, end to end; unlabelled where a needed sensor was not working."""
    return np.concatenate(
        [
            np.where(
                trace.usable(needs), classes_at(trace.times_ns, trace.example.labels, classes), UNLABELLED
            )
            for trace in traces
        ]
    )


def classes_in(traces: Sequence[Trace], needs: Sensors) -> tuple[str, ...]:
    """The labels that cover at least one usable moment."""
    named = sorted({NULL} | {interval.label for trace in traces for interval in trace.example.labels})
    classes = tuple(
        named[number] for number in np.unique(truth_of(traces, named, needs)) if number != UNLABELLED
    )
    if not classes:
        raise WorktopError(
            "no label covers a time when the sensors were working; are both on the same clock?"
        )
    if not 2 <= len(classes) <= MAX_CLASSES:
        shown = ", ".join(classes[:5])
        raise WorktopError(
            f"training needs 2 to {MAX_CLASSES} classes, but the labels give {len(classes)}: {shown}"
        )
    return classes


def _fitted(head: Head, windows: Windows) -> Head:
    head.classifier.fit(windows.vectors(head.features), windows.truth, windows.groups)
    return Head(tuple(block.feature for block in head.classifier.blocks), head.classifier)
