"""What a model said about one recording, beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.labels import UNLABELLED, classes_at
from worktop.models.model import Model
from worktop.models.pipeline.recognizer import Recognizer
from worktop.models.training.trace import Trace


@dataclass(frozen=True)
class Outcome:
    """One entry for each labelled moment."""

    name: str
    subject: str
    times_ns: Ints
    truth: Ints
    labels: Ints
    """The steady label; `UNLABELLED` where recognition was unavailable, which counts as a miss."""
    posteriors: Floats


def outcome_of(model: Model, trace: Trace, classes: Sequence[str]) -> Outcome:
    """`classes` include the model's, and number the outcome's."""
    index = {name: number for number, name in enumerate(classes)}
    columns = np.array([index[name] for name in model.classes])
    labels = np.full(len(trace.times_ns), UNLABELLED)
    posteriors = np.zeros((len(labels), len(classes)), np.float32)
    for row, result in enumerate(Recognizer(model, trace.example.rig).run(trace.moments())):
        if result.label is not None:
            labels[row], posteriors[row, columns] = index[result.label], result.posterior
    truth = classes_at(trace.times_ns, trace.example.labels, classes)
    known = truth != UNLABELLED
    example = trace.example
    return Outcome(
        example.name, example.subject, trace.times_ns[known], truth[known], labels[known], posteriors[known]
    )
