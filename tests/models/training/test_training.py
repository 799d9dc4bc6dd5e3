import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.cooks import CAMERA_RIG, RIG, STEPS, labels_of, meal, small_settings
from worktop.models.errors import WorktopError
from worktop.models.evaluation.evaluate import cross_validate, outcome_of, score_model
from worktop.models.inputs import Beat, Values
from worktop.models.labels import UNLABELLED
from worktop.models.model_file import model_bytes
from worktop.models.pipeline import Pipeline
from worktop.models.results import Recognition
from worktop.models.rig import Rig, Stream
from worktop.models.settings import ClassifierSettings, settings_for
from worktop.models.training import executor as cache
from worktop.models.training.executor import Executor
from worktop.models.training.plan import candidates, cross_entropy, plan_for
from worktop.models.training.recordings import Example, perceive
from worktop.models.training.train import train
from worktop.models.training.windows import draw

MEALS = [meal(seed) for seed in range(3)]


@pytest.fixture
def executor(tmp_path):
    return Executor(tmp_path, jobs=1)


def test_one_labelled_meal_trains_a_default_model(executor):
    model = train([meal(0, steps=STEPS[:4])], settings_for(), executor)
    assert model.classes == ("cut", "null", "stir", "tap")
    assert model.provenance.held_out == "blocks of time"
    assert model.heads[0].classifier.confusion.sum() > 0
    assert score_model(model, [meal(1, steps=STEPS[:4])], executor).summary()["accuracy"] > 0.6


@pytest.mark.slow
def test_few_bouts_soften_the_posterior_and_leave_the_label(executor):
    model = train([meal(0, steps=("cut", "stir") * 2)], settings_for(), executor)
    assert model.temperature == 1 + 0.5 / 2
    soft, sharp = (
        score_model(one, [meal(1, steps=("stir", "cut"))], executor).outcomes[0]
        for one in (model, replace(model, temperature=1))
    )
    np.testing.assert_array_equal(soft.y_pred, sharp.y_pred)
    powers = sharp.posteriors**0.8
    np.testing.assert_allclose(soft.posteriors, powers / powers.sum(axis=1, keepdims=True), atol=1e-3)


def test_values_alone_give_a_long_task_no_start_over_a_short_one_but_null_keeps_its_own(executor):
    steps = ["null"] * 16 + ["stew"] * 4 + ["toast"]
    labels, rig = labels_of(steps), Rig.of(others=[Stream(name="plug", kind="values")])

    def inputs():
        for time_ns in range(0, labels[-1].end_ns, 10**8):
            yield Beat(time_ns)
            yield Values("plug", time_ns, {"power": time_ns / 1e9})

    example = Example("meal", "cook", rig, labels, lambda: "plug", inputs, tuple)
    null, stew, toast = train(
        [example], settings_for("fast", {"classifier": {"samples": 100}}), executor
    ).prior
    assert null > 1.3 * stew and stew == toast


def test_training_is_repeatable(tmp_path):
    first, second = (train(MEALS, small_settings(), Executor(tmp_path / n, jobs=1)) for n in "ab")
    assert model_bytes(first) == model_bytes(second)
    assert first.provenance.held_out == "subjects"


def test_fallbacks_serve_each_sensor_alone_and_evaluation_says_what_the_pipeline_does(executor):
    changes = {
        "flow": {"method": "dis", "width_px": 128},
        "tracklets": {"grid_px": 40, "points": 4},
        "features": {
            "names": ["accel-stats", "absolute-tracklets"],
            "tracklet_words": 6,
            "look_ahead_s": 0.3,
        },
        "decision": {"smoothing_s": 0.3, "margin": 0.1},
    }
    model = train([meal(0, rig=CAMERA_RIG, steps=STEPS[:8])], small_settings(changes), executor)
    assert [head.features for head in model.heads[1:]] == [("accel-stats",), ("absolute-tracklets",)]

    troubled = meal(1, rig=CAMERA_RIG, steps=STEPS[:8], dark_s=(3, 12), deaf_s=(9, 18))
    pipeline = Pipeline(CAMERA_RIG, model.settings, model)
    results = [*(result for item in troubled.inputs() for result in pipeline.push(item)), *pipeline.finish()]
    live = [result for result in results if isinstance(result, Recognition)]
    at = {round(result.time_ns / 1e9, 1): (result.status, result.label) for result in live}
    assert at[5.0] == ("degraded", "cut")
    assert at[11.5] == ("unavailable", None)
    assert at[17.0] == ("degraded", "cut")
    assert at[23.0] == ("ok", "tap")

    [recording] = perceive([troubled], model.settings, model.features, executor)
    outcome = outcome_of(model, recording, model.classes)
    assert [None if n == UNLABELLED else model.classes[n] for n in outcome.y_pred] == [r.label for r in live]
    expected = [np.zeros(4) if result.label is None else result.posterior for result in live]
    np.testing.assert_allclose(outcome.posteriors, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sample_rate_hz": 5}, "50 Hz, not 5 Hz"),
        ({"signed": False}, "signed acceleration, not absolute"),
        ({"utensils": ("fork", "whisk")}, "made for the utensils knife, spoon"),
        ({"utensils": ("knife",), "lists_all": True}, "made for the utensils"),
        ({"utensils": (), "camera": CAMERA_RIG.camera}, "needs accelerometers"),
    ],
)
def test_unlike_input_is_refused(executor, change, message):
    model = train(MEALS[:1], small_settings(), executor)
    with pytest.raises(WorktopError, match=message):
        model.heads_for(Rig.of(**{"utensils": RIG.utensils, **change}))


def test_a_simulated_model_is_refused_for_real_sensors(executor):
    model = train([meal(0, rig=RIG.model_copy(update={"simulated": True}))], small_settings(), executor)
    with pytest.raises(WorktopError, match="trained on simulation"):
        model.heads_for(RIG)


@pytest.mark.parametrize(
    ("examples", "changes", "message"),
    [
        ([replace(MEALS[0], labels=[])], {}, "meal0 has no labels"),
        ([replace(MEALS[0], labels=labels_of(["cut"]))], {}, "labels give 1"),
        ([*MEALS, meal(4, rig=Rig.of(utensils=RIG.utensils, sample_rate_hz=5))], {}, "meal4 is unlike"),
        (MEALS, {"features": {"names": ["retlets"]}}, "need a camera"),
        (MEALS, {"classifier": {"name": "oracle"}}, "unknown classifier"),
        (MEALS, {"classifier": {"gammas": {"acel": 1}}}, "unknown feature 'acel'"),
        (MEALS, {"classifier": {"search": {"price": [1]}}}, "classifier.price: unknown key"),
        (MEALS, {"classifier": {"search": {"samples": [99]}}}, "cannot be searched"),
        (MEALS, {"classifier": {"search": {"cost": list(range(1, 300))}}}, "the limit is 200"),
    ],
)
def test_what_cannot_be_trained_is_explained(executor, examples, changes, message):
    with pytest.raises(WorktopError, match=message):
        train(examples, small_settings(changes), executor)


def test_the_thesis_profile_is_the_published_method():
    plan = plan_for([meal(0, rig=CAMERA_RIG)], settings_for("thesis"))
    assert plan.heads[0] == ("accel-stats", "reference-tracklets", "absolute-tracklets", "retlets")
    assert plan_for(MEALS, settings_for("thesis")).heads == (("accel-stats",),)
    classifier = plan.settings.classifier
    assert (classifier.name, classifier.samples, classifier.cost, classifier.balance) == ("svm", 5000, 3, 1)
    assert plan.settings.decision.smoothing_s == plan.settings.decision.margin == 0


def test_a_balanced_sample_takes_all_of_a_rare_class():
    truth = np.repeat([0, 1, UNLABELLED, 2], [500, 10, 50, 200])
    chosen = draw(truth, ClassifierSettings(samples=90, balance=1))
    assert np.bincount(truth[chosen]).tolist() == [30, 10, 30]


def test_cross_entropy_weighs_classes_alike():
    posteriors = np.array([[0.5, 0.5], [0.25, 0.75], [0.875, 0.125]])
    assert cross_entropy(posteriors, np.array([0, 0, 1])) == pytest.approx((1 + 2) / 2 + 3)


def test_search_finds_the_one_value_that_works_and_records_it(executor):
    search = {"classifier": {"search": {"gammas": {"accel-stats": [1e4, 0.1, 1e-9]}}}}
    chosen = train(MEALS, small_settings(search), executor).settings.classifier
    assert (chosen.gammas["accel-stats"], chosen.search) == (0.1, {})


def test_a_forest_searches_what_is_left_open():
    assert len(candidates(small_settings({"classifier": {"name": "forest"}}))) == 9
    fixed = candidates(small_settings({"classifier": {"name": "forest", "forest": {"depth": 4}}}))
    assert [option.classifier.forest.depth for option in fixed] == [4, 4, 4]


def test_recordings_are_read_once_for_all_folds_classifiers_and_windows(executor):
    def unreadable():
        raise AssertionError("read again")

    cross_validate(MEALS, "abc", small_settings(), executor)
    gone = [replace(example, inputs=unreadable) for example in MEALS]
    for change in ({"classifier": {"name": "knn"}}, {"features": {"window_s": 1}}):
        assert cross_validate(gone, "abc", small_settings(change), executor).summary()["f"] > 0.6


def test_an_interrupted_evaluation_resumes_after_its_finished_folds(tmp_path):
    expected = cross_validate(MEALS, "abc", small_settings(), Executor(tmp_path / "whole", jobs=1)).summary()

    def interrupt(results, name, _total):
        for number, result in enumerate(results):
            if name == "fitting classifiers" and number == 1:
                raise KeyboardInterrupt
            yield result

    with pytest.raises(KeyboardInterrupt):
        cross_validate(MEALS, "abc", small_settings(), Executor(tmp_path, interrupt, jobs=1))
    kept = {path: path.stat().st_ino for path in tmp_path.glob("*.cached")}
    assert cross_validate(MEALS, "abc", small_settings(), Executor(tmp_path, jobs=1)).summary() == expected
    assert {path: path.stat().st_ino for path in kept} == kept
    assert len(list(tmp_path.glob("*.cached"))) == len(kept) + 1 + 3  # the last fold, and three outcomes


def test_a_change_to_any_source_file_outdates_the_cache(tmp_path):
    for package in ("models", "service"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(
            Path(cache.__file__).parents[2] / package, tmp_path / "worktop" / package, ignore=ignored
        )
    code = "from worktop.models.training.executor import *; print(place_of(Path(), []))"

    def name():
        return subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
        ).stdout

    names = [name()]
    for source in ("models/rig.py", "service/bus/payloads.py"):
        with (tmp_path / "worktop" / source).open("a") as file:
            file.write("# changed")
        names.append(name())
    assert len(set(names)) == 3


def test_a_covered_camera_is_blamed_and_not_the_labels(executor):
    dark = meal(0, rig=CAMERA_RIG, steps=STEPS[:4], dark_s=(1, 99))
    settings = small_settings({"flow": {"method": "dis", "width_px": 128}, "features": {"names": ["hof"]}})
    with pytest.raises(WorktopError, match=r"meal0: camera was judged (dark|covered) for \d\d%"):
        train([dark], settings, executor)
    late = [interval._replace(start_ns=10**12, end_ns=10**13) for interval in dark.labels]
    with pytest.raises(WorktopError, match="same clock"):
        train([replace(dark, labels=late)], settings, executor)


def test_new_labels_are_not_served_from_the_cache(executor):
    swapped = [{"stir": "tap", "tap": "stir"}.get(step, step) for step in STEPS]
    train(MEALS, small_settings(), executor)
    model = train([replace(m, labels=labels_of(swapped)) for m in MEALS], small_settings(), executor)
    assert score_model(model, MEALS, executor).summary()["per_class"]["tap"]["recall"] < 0.2


def test_the_cache_keeps_the_most_recently_used_within_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 25)
    paths = [cache.cached(tmp_path, [n], lambda file: file.write(bytes(10))) for n in range(3)]
    for age, path in enumerate(paths):
        os.utime(path, (age, age))
    cache.cached(tmp_path, [0], None)
    cache.tidy(tmp_path)
    assert [path.exists() for path in paths] == [True, False, True]
