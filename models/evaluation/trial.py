"""The randomized control trial of adaptation (thesis 7.4.1).

Any further data may help a model. Only what the same cook's recording gains over a random cook's shows
that it has learned the person.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from worktop.models.adaptation.methods import Adaptation, Sample, adapted, cooks_sample, generic_sample
from worktop.models.errors import WorktopError
from worktop.models.evaluation.evaluate import Evaluation, held_out_models, judge, outside
from worktop.models.evaluation.folds import check_folds
from worktop.models.evaluation.outcome import Outcome, outcome_of
from worktop.models.model import Model
from worktop.models.settings import Settings
from worktop.models.training.example import Example
from worktop.models.training.plan import plan_for
from worktop.models.training.trace import Trace
from worktop.models.training.train import perceive
from worktop.models.training.workshop import Workshop

ARMS = ("same_cook", "random_cook")


@dataclass(frozen=True)
class Trial:
    how: Adaptation
    generic: Evaluation
    same_cook: Evaluation
    random_cook: Evaluation

    def summary(self) -> dict[str, Any]:
        """The generic model's summary, with `adaptation`: each arm's f, and its gains in f."""
        before = self.generic.summary()
        arms = {arm: _gains(before, getattr(self, arm).summary()) for arm in ARMS}
        return {**before, "adaptation": {"method": self.how.method, "weight": self.how.weight, **arms}}


def run_trial(
    examples: Sequence[Example], folds: Sequence[str], settings: Settings, how: Adaptation, workshop: Workshop
) -> Trial:
    """A joint method is compared with the same kind of classifier, trained on the generic cooks alone."""
    plan = plan_for(examples, how.settings(settings) if how.is_joint else settings)
    check_folds(examples, folds)
    teachers = assign_teachers(examples, folds)
    traces = perceive(examples, plan.settings, plan.features, workshop)
    models = held_out_models(traces, folds, plan, workshop)
    before = judge([models[pupil] for pupil in teachers], [traces[pupil] for pupil in teachers], workshop)

    generic: dict[str, Sample] = {}
    if how.is_joint:
        for fold, model in dict(zip(folds, models, strict=True)).items():
            generic[fold] = generic_sample(model, outside(fold, traces, folds), workshop)
    pupils: dict[int, list[tuple[str, Trace]]] = defaultdict(list)
    for pupil, pair in teachers.items():
        for arm, teacher in zip(ARMS, pair, strict=True):
            pupils[teacher].append((arm, traces[pupil]))
    alone = Workshop(workshop.cache, jobs=1)
    tasks = [
        (models[teacher], how, traces[teacher], generic.get(folds[teacher]), tested, before.classes, alone)
        for teacher, tested in pupils.items()
    ]
    found = [pair for pairs in workshop.map(f"adapting by {how.method}", _teach, tasks) for pair in pairs]
    arms = ([outcome for its, outcome in found if its == arm and len(outcome.truth)] for arm in ARMS)
    return Trial(how, before, *(replace(before, outcomes=outcomes) for outcomes in arms))


def assign_teachers(examples: Sequence[Example], folds: Sequence[str]) -> dict[int, tuple[int, int]]:
    """For each recording that can be tested: another by its cook, and one by a random cook of its fold."""
    cooks: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, (example, fold) in enumerate(zip(examples, folds, strict=True)):
        cooks[fold][example.subject].append(number)
    random = np.random.default_rng(0)
    teachers = {}
    for fold in sorted(cooks):
        ring = [cooks[fold][subject] for subject in random.permutation(sorted(cooks[fold]))]
        for own, other in zip(ring, ring[1:] + ring[:1], strict=True):
            if len(own) > 1 and other is not own:
                for place, pupil in enumerate(own):
                    teachers[pupil] = own[place - 1], other[(place - 1) % len(other)]
    if not teachers:
        raise WorktopError("the trial needs a fold with two subjects, one of whom has two recordings")
    return dict(sorted(teachers.items()))


def _teach(
    model: Model,
    how: Adaptation,
    teacher: Trace,
    generic: Sample | None,
    pupils: Sequence[tuple[str, Trace]],
    classes: Sequence[str],
    workshop: Workshop,
) -> list[tuple[str, Outcome]]:
    taught = adapted(model, how, cooks_sample(model, [teacher], workshop), generic, workshop.cache)
    return [(arm, outcome_of(taught, trace, classes)) for arm, trace in pupils]


def _gains(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    parts = {
        part: {name: after[part][name]["f"] - found["f"] for name, found in before[part].items()}
        for part in ("subjects", "per_class")
    }
    return {"f": after["f"], "gain": after["f"] - before["f"], **parts}
