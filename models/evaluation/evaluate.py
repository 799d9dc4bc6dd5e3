"""Cross-validation by subject, and scoring of a model that is already trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from worktop.models.errors import WorktopError
from worktop.models.evaluation.locations import location_errors, location_scores
from worktop.models.evaluation.outcome import Outcome, outcome_of
from worktop.models.evaluation.scores import confusion, scores
from worktop.models.labels import NULL
from worktop.models.model import Model
from worktop.models.settings import Settings
from worktop.models.training.example import Example
from worktop.models.training.plan import plan_for, require_labels
from worktop.models.training.trace import Trace
from worktop.models.training.train import fit, perceive
from worktop.models.training.workshop import Workshop

_MADE_FOLDS = 5


@dataclass(frozen=True)
class Evaluation:
    settings: Settings
    classes: tuple[str, ...]
    outcomes: list[Outcome]
    localization: dict[str, float] | None
    simulated: bool

    def summary(self) -> dict[str, Any]:
        subjects = sorted({outcome.subject for outcome in self.outcomes})
        return {
            **scores(self.outcomes, self.classes),
            "localization": self.localization,
            "simulated": self.simulated,
            "profile": self.settings.profile,
            "features": self.settings.features.names,
            "classifier": self.settings.classifier.name,
            "recordings": len(self.outcomes),
            "classes": self.classes,
            "confusion": confusion(self.outcomes, len(self.classes)).tolist(),
            "subjects": {
                subject: scores([o for o in self.outcomes if o.subject == subject], self.classes)
                for subject in subjects
            },
        }


def make_folds(examples: Sequence[Example]) -> list[str]:
    """Each example's fold: subjects dealt into five, or recordings if one cook made them all."""
    units = [example.subject for example in examples]
    if len(set(units)) < 2:
        units = [str(number) for number in range(len(examples))]
    if len(units) < 2:
        raise WorktopError("cross-validation needs two recordings or more; to score one, give --model")
    ranks = {unit: rank for rank, unit in enumerate(sorted(set(units)))}
    return [str(ranks[unit] % _MADE_FOLDS + 1) for unit in units]


def cross_validate(
    examples: Sequence[Example], folds: Sequence[str], settings: Settings, workshop: Workshop
) -> Evaluation:
    """Each fold is judged by a model, codebooks and all, that is trained on the others alone."""
    plan = plan_for(examples, settings)
    if len(set(folds)) < 2:
        raise WorktopError("the recordings are all in one fold, which leaves nothing to train on")
    traces = perceive(examples, plan.settings, plan.features, workshop)
    models = {
        fold: fit([trace for trace, its in zip(traces, folds, strict=True) if its != fold], plan, workshop)
        for fold in dict.fromkeys(folds)
    }
    return judge([models[fold] for fold in folds], traces, workshop)


def score_model(model: Model, examples: Sequence[Example], workshop: Workshop) -> Evaluation:
    require_labels(examples)
    for example in examples:
        try:
            model.heads_for(example.rig)
        except WorktopError as error:
            raise WorktopError(f"{example.name}: {error}") from error
    return judge(
        [model] * len(examples), perceive(examples, model.settings, model.features, workshop), workshop
    )


def judge(models: Sequence[Model], traces: Sequence[Trace], workshop: Workshop) -> Evaluation:
    """Each trace under its own model."""
    named = {interval.label for trace in traces for interval in trace.example.labels}
    classes = tuple(sorted(named.union({NULL}, *(model.classes for model in models))))
    tasks = [(model, trace, classes) for model, trace in zip(models, traces, strict=True)]
    outcomes = [outcome for outcome in workshop.map("recognizing", outcome_of, tasks) if len(outcome.truth)]
    if not outcomes:
        raise WorktopError("no label covers any of the recordings; are both on the same clock?")
    simulated = [(trace,) for trace in traces if trace.example.rig.simulated]
    errors = workshop.map("checking locations", location_errors, simulated) if simulated else []
    return Evaluation(
        models[0].settings, classes, outcomes, location_scores(errors) if errors else None, bool(simulated)
    )
