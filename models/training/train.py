"""Trains a model."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import call
from pathlib import Path
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers.base import Dataset, EstimatorAdapter, end_to_end, nested, under
from worktop.models.classifiers.ensemble import Ensemble
from worktop.models.decoder import SequencePriors
from worktop.models.errors import WorktopError
from worktop.models.features import sensors_needed
from worktop.models.features.embedding import EMBEDDING, EMBEDDING_HISTORY
from worktop.models.features.history import HISTORY
from worktop.models.features.values import VALUE_HISTORY, with_vocabulary
from worktop.models.labels import NULL, UNLABELLED, labelled_seconds, null_among, segments
from worktop.models.model import MAX_TEMPERATURE, Head, Labelled, Model, SelfTraining, new_head
from worktop.models.novelty import DistanceDetector, MotionDetector, ResidualDetector
from worktop.models.rig import MAX_CLASSES, MOTION, Kinds, utensils_among
from worktop.models.settings import Settings
from worktop.models.training.augmentation import Drawn, augment, drawn_from, is_augmented, with_empty_kitchen
from worktop.models.training.executor import Executor, cached_arrays, digest
from worktop.models.training.outliers import outlier_histories
from worktop.models.training.plan import Plan, by_labels, choose, plan_for
from worktop.models.training.pseudo_labels import Session, pseudo_labelled
from worktop.models.training.recordings import Example, Layout, PerceptionCache, check_usable, perceive
from worktop.models.training.windows import Windows, dataset_key, draw, fit_codebooks, sample_windows

_USUAL_RATE_HZ = 50.0
_NO_GROUP = -1  # of pseudo-labelled histories: the teacher saw every group, so no inner fold may have them
_TEMPERATURE_BOUTS = 0.5  # fitted to one, two and four real salads
_LABEL_WEIGHT = 2  # of a labelled second, against a pseudo-labelled one


class _Draft(NamedTuple):
    """A model whose heads and detectors have yet to be fitted, and the windows to fit them to."""

    model: Model
    windows: Windows
    meals: int


def train(
    examples: Sequence[Example],
    settings: Settings,
    executor: Executor,
    step_utensils: Mapping[str, Sequence[str]] | None = None,
) -> Model:
    """Train a model on recordings, of which some may have no labels.

    `step_utensils` are those that a recipe names for each class.
    """
    labelled, unlabelled = by_labels(examples)
    plan = replace(plan_for(labelled, settings), unlabelled=unlabelled, step_utensils=step_utensils or {})
    return fit(perceive(labelled, plan.settings, plan.features, executor), plan, executor)


def fit(recordings: Sequence[PerceptionCache], plan: Plan, executor: Executor) -> Model:
    """Train a model on recordings that have been perceived."""
    return fit_each([recordings], plan, executor, assess=True)[0]


def fit_each(
    sets: Sequence[Sequence[PerceptionCache]], plan: Plan, executor: Executor, *, assess: bool = False
) -> list[Model]:
    """A model for each set of recordings, fitted side by side. `assess` adds the confusion matrices."""
    drafts = [_draft(recordings, plan, executor) for recordings in sets]
    shared = [_shared_work(draft, executor.cache, assess) for draft in drafts]
    done = iter(executor.map("fitting to the utensils", call, [(job,) for jobs in shared for job in jobs]))
    found = [{key: a for arrays in islice(done, len(jobs)) for key, a in arrays.items()} for jobs in shared]
    tasks = [
        (head, model, windows._replace(augmented=None), executor.cache, assess, under("members", arrays))
        for (model, windows, _), arrays in zip(drafts, found, strict=True)
        for head in model.heads
    ]
    heads = iter(executor.map("fitting classifiers", fit_head, tasks))
    models = []
    for (model, *_), arrays in zip(drafts, found, strict=True):
        fitted = _distinct(list(islice(heads, len(model.heads))))
        models.append(replace(model, heads=fitted).with_detectors(under("novelty", arrays)))
    return models


def _distinct(heads: Sequence[Head]) -> tuple[Head, ...]:
    """A head that dropped a useless feature may have become the same as another, or a lesser fallback."""
    first, *others = (h for n, h in enumerate(heads) if all(h.features != e.features for e in heads[:n]))
    return first, *sorted(others, key=lambda head: -len(head.needs))


def _shared_work(draft: _Draft, cache: Path, assess: bool) -> list[Callable[[], Arrays]]:
    """The fits that all heads share, the longest first: the ensembles' members, and the novelty detectors."""
    model, windows, meals = draft
    jobs: list[Callable[[], Arrays]] = []
    if ensembles := [head.classifier for head in model.heads if isinstance(head.classifier, Ensemble)]:
        alone = Ensemble(
            model.settings.classifier,
            end_to_end(b for b in ensembles[0].blocks if b.feature == HISTORY),
            len(model.classes),
        )
        data = windows.dataset([HISTORY])
        key = dataset_key(alone, data)
        jobs += [
            partial(_member, alone, n, data, cache, key) for n in ensembles[0].members(data, assess=assess)
        ]
    if model.settings.decision.open_set:
        jobs.insert(3, partial(_detectors, model, windows, meals, cache))
    return jobs


def _member(ensemble: Ensemble, name: str, data: Dataset, cache: Path, key: Sequence[object]) -> Arrays:
    return nested("members", cached_arrays(cache, (*key, name), partial(ensemble.fit_member, name, data)))


def _detectors(model: Model, windows: Windows, meals: int, cache: Path) -> Arrays:
    return nested("novelty", fit_detectors(model, windows, meals, cache))


def _draft(recordings: Sequence[PerceptionCache], plan: Plan, executor: Executor) -> _Draft:
    reports = chain.from_iterable(recording.changes() for recording in recordings)
    plan = replace(plan, streams=with_vocabulary(plan.streams, reports))
    classes = classes_in(recordings, sensors_needed(plan.features))
    augments = plan.settings.classifier.augments
    if augments or plan.settings.decision.open_set:  # both need it, even if no recording shows it
        classes = tuple(sorted({NULL, *classes}))
    y = classes_of(recordings, classes, sensors_needed(plan.features))
    codebooks = fit_codebooks(recordings, plan.settings, plan.features, executor)
    layout = Layout(plan.settings, plan.streams, codebooks)
    windows = sample_windows(recordings, y, plan.features, layout, executor)
    settings = choose(plan.settings, windows, plan.streams, len(classes), executor)
    heads = tuple(new_head(settings, features, plan.streams, len(classes)) for features in plan.heads)
    if plan.estimator is not None:
        heads = tuple(replace(h, classifier=EstimatorAdapter(h.classifier, plan.estimator)) for h in heads)
    null = null_among(classes)
    meals = [(each.times_ns, each.classes(classes, sensors_needed(plan.features))) for each in recordings]
    noted: dict[str, object] = {
        "held_out": windows.grouping,
        "digests": tuple(recording.digest for recording in recordings),
        "labelled": _amounts(meals, classes),
        "unlabelled_recordings": len(plan.unlabelled),
    }
    pseudo: list[Session] = []
    if any(map(is_augmented, heads)):
        pseudo, noted["self_training"] = _self_training(recordings, plan, classes, executor)
        drawn = _with_pseudo_labels(drawn_from(recordings, y, windows, layout), pseudo, settings)
        windows = windows._replace(augmented=augment(drawn, null, plan.provenance.signed, layout, executor))
        meals += [(each.times_ns, each.y) for each in pseudo]
    if augments and plan.features != (HISTORY,):
        windows = with_empty_kitchen(windows, max(recordings, key=lambda t: len(t.times_ns)), null, layout)
    prior = np.ones(len(classes))
    if settings.classifier.natural_prior:
        counts: Floats = np.bincount(y[y != UNLABELLED], minlength=len(classes)).astype(float)
        shares = heads[0].classifier.class_shares(windows.y)
        if pseudo:
            counts = np.sum([labelled_seconds(*meal, len(classes)) for meal in meals], axis=0)
            shares = heads[0].classifier.class_shares(np.concatenate([m.y[m.rows] for m in drawn]))
        is_known = (counts > 0) & (shares > 0)
        prior = np.divide(counts, shares, out=prior * counts.sum() / shares.sum(), where=is_known)
        if plan.features == (VALUE_HISTORY,):
            # To a few sensors two tasks may begin alike, and the longer would win the whole of the shorter.
            named = is_known & (np.arange(len(classes)) != null)
            prior[named] = counts[named].sum() / shares[named].sum()
    provenance, priors = (
        plan.provenance.model_copy(update=noted),
        SequencePriors.fit(meals, len(classes), null),
    )
    model = Model(settings, plan.streams, classes, provenance, codebooks, heads, prior, priors)
    if any(map(is_augmented, heads)):
        model = replace(model, temperature=_temperature(provenance.labelled.values()))
    return _Draft(model, windows, len(meals))


def _temperature(labelled: Collection[Labelled]) -> float:
    """Learners that have seen few bouts of each activity are too sure of the next cook.

    Inner folds cannot measure by how much: with two cooks, each fold learns from half of what the model has.
    """
    bouts = sum(each.bouts for each in labelled) / len(labelled)
    return min(1 + _TEMPERATURE_BOUTS / bouts, MAX_TEMPERATURE)


def _amounts(meals: Sequence[tuple[Ints, Ints]], classes: Sequence[str]) -> dict[str, Labelled]:
    seconds = np.sum([labelled_seconds(*meal, len(classes)) for meal in meals], axis=0)
    named = np.concatenate([segments(y, null_among(classes)).classes for _, y in meals])
    return {
        name: Labelled(bouts=int(np.count_nonzero(named == number)), seconds=round(seconds[number], 1))
        for number, name in enumerate(classes)
        if name != NULL
    }


def _self_training(
    recordings: Sequence[PerceptionCache], plan: Plan, classes: Sequence[str], executor: Executor
) -> tuple[list[Session], SelfTraining | None]:
    """Pseudo-label meals, if any recording has no labels, or labels on under half of its time."""
    utensils, made = utensils_among(plan.streams), plan.provenance
    held_out = plan.subjects - {recording.example.subject for recording in recordings}
    unlabelled = [
        example
        for example in plan.unlabelled
        if example.subject not in held_out
        and example.rig.utensils
        and not made.unlike(example.rig)
        and example.rig.simulated <= made.simulated
    ]
    has_gaps = any(
        np.mean(each.classes(classes, Kinds()) == UNLABELLED) > 0.5
        for each in recordings
        if len(each.times_ns)
    )
    most = plan.settings.classifier.unlabelled_meals
    if not most or not (unlabelled or has_gaps):
        return [], None
    named = np.array([np.isin(utensils, plan.step_utensils.get(name, ())) for name in classes])
    uses, examples = named | ~named.any(axis=1, keepdims=True), [each.example for each in recordings]
    meals, note = pseudo_labelled(examples, unlabelled, utensils, classes, uses, most, executor)
    steps = tuple(name for name, row in zip(classes, named, strict=True) if meals and row.any())
    return meals, note.model_copy(update={"recipe_steps": steps})


def _with_pseudo_labels(labelled: list[Drawn], pseudo: Sequence[Session], settings: Settings) -> list[Drawn]:
    """Give part of the sample to the pseudo-labelled meals, by their share of the time."""
    if not pseudo:
        return labelled
    ours_s, theirs_s = (sum(labelled_seconds(m.times_ns, m.y).sum() for m in ms) for ms in (labelled, pseudo))
    share = theirs_s / (theirs_s + _LABEL_WEIGHT * ours_s)
    count = max(round(share * settings.classifier.samples), 1)
    chosen = draw(np.concatenate([m.y for m in pseudo]), settings.with_classifier(samples=count).classifier)
    step = max(sum(len(meal.rows) for meal in labelled) / max(settings.classifier.samples - count, 1), 1)
    drawn = []
    for meal in labelled:
        kept = np.arange(0, len(meal.rows) - 0.5, step).astype(int)
        drawn.append(meal._replace(rows=meal.rows[kept], groups=meal.groups[kept]))
    for session, start in zip(pseudo, np.cumsum([0, *(len(m.y) for m in pseudo)]), strict=False):
        if len(rows := chosen[(start <= chosen) & (chosen < start + len(session.y))] - start):
            drawn.append(Drawn(*session[:3], rows, np.full(len(rows), _NO_GROUP), session.posteriors))
    return drawn


def sequence_priors(
    recordings: Sequence[PerceptionCache], classes: Sequence[str], needs: Kinds
) -> SequencePriors:
    """How long the activities of these recordings last, and which follows which."""
    meals = ((each.times_ns, each.classes(classes, needs)) for each in recordings)
    return SequencePriors.fit(meals, len(classes), null_among(classes))


def fit_detectors(model: Model, windows: Windows, meals: int, cache: Path) -> Arrays:
    """Novelty detectors that take for taught what these windows show, which are from so many `meals`."""
    features, null = model.new_features(), null_among(model.classes)
    features.pop(EMBEDDING_HISTORY, None)  # steps in an unusual order are still taught ones
    if HISTORY in features:  # its detector speaks for all that is computed from the same samples
        features = {name: each for name, each in features.items() if name == HISTORY or each.needs != MOTION}
    rate_hz, signed = model.provenance.sample_rate_hz or _USUAL_RATE_HZ, model.provenance.signed is not False
    vectors = {name: windows.features[name] for name in features}
    if windows.augmented and HISTORY in features:
        vectors[HISTORY] = windows.augmented.X

    def compute() -> Arrays:
        arrays: Arrays = {}
        for name, X in vectors.items():
            if name == HISTORY:
                each = X.reshape(len(X), features[name].parts, -1)
                outliers = partial(outlier_histories, model.settings, each, rate_hz, signed)
                own = MotionDetector.fit(each, outliers, meals)
            elif name == EMBEDDING:
                own = ResidualDetector.fit(X)
            else:
                own = DistanceDetector.fit(X, windows.y, windows.groups, null, features[name], meals)
            arrays |= nested(name, own)
        return arrays

    key = *features, meals, null, rate_hz, signed, digest(*vectors.values(), windows.y, windows.groups)
    return cached_arrays(cache, key, compute)


def fit_head(
    head: Head, model: Model, windows: Windows, cache: Path, assess: bool, members: Arrays | None = None
) -> Head:
    """Fit one of the model's untrained heads, or find it in the cache. `assess` adds its confusion matrix.

    `members` are those of an ensemble, if they have been fitted already.
    """
    data = windows.dataset(head.features)
    if isinstance(head.classifier, EstimatorAdapter):
        return replace(head, classifier=head.classifier.fit(*data))

    def compute() -> Arrays:
        classifier = head.classifier
        if members and isinstance(classifier, Ensemble):
            classifier.load(classifier.assembled(members, data))
        else:
            classifier.fit(*data)
        if assess:
            classifier.fit_confusion(data, model.prior)
        kept = np.array([head.features.index(block.feature) for block in classifier.blocks])
        return {"kept": kept, **nested("classifier", classifier.arrays)}

    key = (
        *dataset_key(head.classifier, data),
        assess and digest(model.prior),
        digest(*(members or {}).values()),
    )
    stored = cached_arrays(cache, key, compute)
    features = [head.features[number] for number in stored["kept"]]
    trained = new_head(model.settings, features, model.streams, len(model.classes))
    trained.classifier.load(under("classifier", stored))
    return trained


def classes_of(recordings: Sequence[PerceptionCache], classes: Sequence[str], needs: Kinds) -> Ints:
    """The class of every observation, end to end; unlabelled where a needed sensor was not working."""
    return np.concatenate([recording.classes(classes, needs) for recording in recordings])


def classes_in(recordings: Sequence[PerceptionCache], needs: Kinds) -> tuple[str, ...]:
    """The labels that cover at least one usable observation."""
    named = sorted({NULL} | {interval.label for each in recordings for interval in each.example.labels})
    classes = tuple(named[n] for n in np.unique(classes_of(recordings, named, needs)) if n != UNLABELLED)
    if len(classes) < 2 and len(set(classes_of(recordings, named, Kinds())) - {UNLABELLED}) > len(classes):
        check_usable(recordings, needs)
    if not classes:
        raise WorktopError(
            "no label covers a time when the sensors were recorded; are both on the same clock?"
        )
    if not 2 <= len(classes) <= MAX_CLASSES:
        shown = ", ".join(classes[:5])
        raise WorktopError(
            f"training needs 2 to {MAX_CLASSES} classes, but the labels give {len(classes)}: {shown}"
        )
    return classes
