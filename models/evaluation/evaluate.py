"""Cross-validation by subject, and scoring of a model that is already trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from worktop.models.errors import WorktopError
from worktop.models.evaluation.folds import check_folds
from worktop.models.evaluation.locations import location_errors, location_scores
from worktop.models.evaluation.outcome import Outcome, outcome_of
from worktop.models.evaluation.scores import by_class, confusion, scores
from worktop.models.labels import NULL, classes_named
from worktop.models.model import Model
from worktop.models.settings import Settings
from worktop.models.training.example import Example
from worktop.models.training.plan import Plan, plan_for, require_labels
from worktop.models.training.trace import Trace
from worktop.models.training.train import fit_each, perceive
from worktop.models.training.workshop import Workshop


@dataclass(frozen=True)
class Evaluation:
    settings: Settings
    classes: tuple[str, ...]
    outcomes: list[Outcome]
    localization: dict[str, float] | None
    simulated: bool
    weights: dict[str, float]
    """What the classifiers learned of each feature's worth, averaged over the folds."""

    def by_subject(self) -> dict[str, dict[str, Any]]:
        return {
            subject: scores([o for o in self.outcomes if o.subject == subject], self.classes)
            for subject in sorted({outcome.subject for outcome in self.outcomes})
        }

    def summary(self) -> dict[str, Any]:
        return {
            **scores(self.outcomes, self.classes),
            "localization": self.localization,
            "simulated": self.simulated,
            "profile": self.settings.profile,
            "features": self.settings.features.names,
            "classifier": self.settings.classifier.name,
            "look_ahead_s": self.outcomes[0].look_ahead_s,
            "recordings": len(self.outcomes),
            "classes": self.classes,
            "confusion": confusion(self.outcomes, len(self.classes)).tolist(),
            "per_class": by_class(self.outcomes, self.classes),
            "subjects": self.by_subject(),
            "weights": self.weights,
        }


def cross_validate(
    examples: Sequence[Example], folds: Sequence[str], settings: Settings, workshop: Workshop
) -> Evaluation:
    plan = plan_for(examples, settings)
    check_folds(examples, folds)
    traces = perceive(examples, plan.settings, plan.features, workshop)
    return judge(held_out_models(traces, folds, plan, workshop), traces, workshop)


def held_out_models(
    traces: Sequence[Trace], folds: Sequence[str], plan: Plan, workshop: Workshop
) -> list[Model]:
    """For each trace, the model, codebooks and all, that is trained on the other folds alone."""
    others = {fold: outside(fold, traces, folds) for fold in folds}
    models = dict(zip(others, fit_each(list(others.values()), plan, workshop), strict=True))
    return [models[fold] for fold in folds]


def outside(fold: str, traces: Sequence[Trace], folds: Sequence[str]) -> list[Trace]:
    return [trace for trace, its in zip(traces, folds, strict=True) if its != fold]


def score_model(model: Model, examples: Sequence[Example], workshop: Workshop) -> Evaluation:
    check_suits(model, examples)
    traces = perceive(examples, model.settings, model.features, workshop)
    return judge([model] * len(examples), traces, workshop)


def check_suits(model: Model, examples: Sequence[Example]) -> None:
    require_labels(examples)
    for example in examples:
        try:
            model.heads_for(example.rig)
        except WorktopError as error:
            raise WorktopError(f"{example.name}: {error}") from error


def judge(models: Sequence[Model], traces: Sequence[Trace], workshop: Workshop) -> Evaluation:
    """Each trace under its own model."""
    named = classes_named(interval for trace in traces for interval in trace.example.labels)
    classes = tuple(sorted(named.union({NULL}, *(model.classes for model in models))))
    tasks = [(model, trace, classes) for model, trace in zip(models, traces, strict=True)]
    outcomes = [outcome for outcome in workshop.map("recognizing", outcome_of, tasks) if len(outcome.truth)]
    if not outcomes:
        raise WorktopError("no label covers any of the recordings; are both on the same clock?")
    simulated = [(trace,) for trace in traces if trace.example.rig.simulated]
    errors = workshop.map("checking locations", location_errors, simulated)
    localization = location_scores(errors) if errors else None
    return Evaluation(models[0].settings, classes, outcomes, localization, bool(simulated), _weights(models))


def _weights(models: Sequence[Model]) -> dict[str, float]:
    learned = [model.heads[0].classifier.weights() for model in {id(m): m for m in models}.values()]
    names = dict.fromkeys(name for weights in learned for name in weights)
    return {name: sum(weights.get(name, 0) for weights in learned) / len(learned) for name in names}
