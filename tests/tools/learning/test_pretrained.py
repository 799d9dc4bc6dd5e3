"""Finding the image network's weights, doing without them, and carrying them in a model."""

import os
import shutil
import socket
import sys
from dataclasses import replace
from subprocess import run

import numpy as np
import pytest
import safetensors.numpy

from tests.support.checkpoints import assert_matches_timm, random_checkpoint
from tests.support.pictures import BACKGROUND, PATCH, wander
from worktop.models.adaptation import Adaptation, adapt
from worktop.models.errors import WorktopError
from worktop.models.evaluation.evaluate import score_model
from worktop.models.inputs import Frame, nanoseconds
from worktop.models.labels import Interval
from worktop.models.model_file import load_model, model_bytes
from worktop.models.pipeline import Pipeline
from worktop.models.results import Recognition
from worktop.models.rig import Camera, Rig
from worktop.models.settings import HUB_WEIGHTS, Network, Settings, settings_for
from worktop.models.training.executor import Executor
from worktop.models.training.plan import plan_for
from worktop.models.training.recordings import Example
from worktop.models.training.train import train
from worktop.tools.learning.pretrained import FILE, REVISION, read_network, with_network

RIG = Rig.of(camera=Camera())
COLOURS = {"tomato": (0.1, 0.1, 1), "cucumber": (0.1, 0.56, 0.1)}  # alike in grey
STEP_S, RATE_HZ = 3, 8


def meal(seed, steps=("tomato", "cucumber") * 2):
    """One thing after another is moved in the same way, so only its colour tells which it is."""

    def frames():
        path = wander((320, 240), seed)
        for time_s in np.arange(0, STEP_S * len(steps), 1 / RATE_HZ):
            picture, (x, y) = np.dstack([BACKGROUND] * 3), (path(time_s) / 2).astype(int)
            picture[y - 25 : y + 25, x - 25 : x + 25] = (
                PATCH[..., None] * COLOURS[steps[int(time_s / STEP_S)]]
            )
            yield Frame(nanoseconds(time_s), picture)

    labels = [
        Interval(nanoseconds(n * STEP_S), nanoseconds((n + 1) * STEP_S), s) for n, s in enumerate(steps)
    ]
    return Example(f"meal{seed}", f"cook{seed}", RIG, labels, lambda: f"{seed}{steps}", frames, tuple)


def from_folder(folder):
    return settings_for("fast", {"embedding": {"weights": str(folder)}})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    safetensors.numpy.save_file(random_checkpoint(), folder / FILE)
    return folder


@pytest.fixture(scope="module")
def trained(folder, tmp_path_factory):
    """A model's file, whose weights' folder has gone, and the executor that made it."""
    scratch, examples = tmp_path_factory.mktemp("trained"), [meal(1), meal(2), meal(3)]
    copy, executor = shutil.copytree(folder, scratch / "private"), Executor(scratch / "cache", jobs=1)
    (scratch / "model").write_bytes(
        model_bytes(train(examples, with_network(from_folder(copy), examples), executor))
    )
    shutil.rmtree(copy)
    return scratch / "model", executor


def test_a_model_carries_the_network_and_tells_things_apart_by_colour(trained):
    model = load_model(trained[0])
    assert b"private" not in trained[0].read_bytes()
    assert model.features == ("tracklet-history", "embedding", "embedding-history")
    weights = model.heads[0].classifier.weights()
    assert weights["embedding"] > 0.5 > weights["tracklet-history"]

    pipeline = Pipeline(RIG, Settings(), model)
    assert pipeline.picture.colour
    results = [
        result for frame in meal(4, ("cucumber", "tomato")).inputs() for result in pipeline.push(frame)
    ]
    labels = {result.time_ns: result.label for result in results if isinstance(result, Recognition)}
    assert (labels[nanoseconds(2.5)], labels[nanoseconds(5.5)]) == ("cucumber", "tomato")


def test_scoring_and_adapting_use_the_models_own_network(trained):
    model, executor = load_model(trained[0]), trained[1]
    adapted = adapt(model, [meal(4)], Adaptation.of("combination", None, model.method), [], executor).model
    assert adapted.settings.embedding.network == model.settings.embedding.network
    assert score_model(adapted, [meal(5)], executor).summary()["accuracy"] > 0.7


@pytest.mark.parametrize(
    "change", [lambda weights: {}, lambda weights: weights | {"stem": weights["stem"][:5]}]
)
def test_a_model_whose_network_is_missing_or_misshapen_is_refused(trained, tmp_path, change):
    model = load_model(trained[0])
    settings = model.settings.with_embedding(
        network=Network(change(model.settings.embedding.network.weights))
    )
    (tmp_path / "model").write_bytes(model_bytes(replace(model, settings=settings)))
    with pytest.raises(WorktopError, match="damaged"):
        load_model(tmp_path / "model")


def test_offline_it_says_so_and_plans_motion_alone_unless_the_feature_was_named(capsys):
    assert plan_for([meal(1)], with_network(Settings(), [meal(1)])).features == ("absolute-tracklets",)
    assert "going on with motion alone" in capsys.readouterr().err
    with pytest.raises(WorktopError, match="could not be downloaded"):
        with_network(settings_for("fast", {"features": {"names": ["embedding"]}}), [meal(1)])


@pytest.mark.parametrize(
    ("settings", "rig"),
    [
        (settings_for("thesis"), RIG),
        (settings_for("fast", {"features": {"names": ["hof"]}}), RIG),
        (settings_for("fast", {"embedding": {"weights": "none"}}), RIG),
        (Settings(), Rig.of(utensils=("knife",))),
    ],
)
def test_no_weights_are_sought_where_none_are_used(settings, rig, capsys):
    assert with_network(settings, [replace(meal(1), rig=rig)]) is settings
    assert not capsys.readouterr().err


def test_a_folder_is_relative_to_the_configuration_and_a_chosen_kernel_is_kept(folder):
    settings = settings_for(
        "fast", {"embedding": {"weights": folder.name}, "classifier": {"kernel": "sum-kernel"}}
    )
    found = with_network(settings, [meal(1)], folder.parent)
    assert found.embedding.network == read_network(folder / FILE)[0]
    assert found.classifier.kernel == "sum-kernel"


def test_a_camera_alone_is_embedded_more_often_unless_a_rate_is_chosen(folder):
    tagged = replace(meal(1), rig=Rig.of(utensils=["knife"], camera=Camera()))
    chosen = settings_for("fast", {"embedding": {"weights": str(folder), "rate_hz": 4}})
    cases = (from_folder(folder), meal(1)), (from_folder(folder), tagged), (chosen, meal(1))
    assert [with_network(settings, [one]).embedding.rate_hz for settings, one in cases] == [7.5, 4, 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "not found"),
        (b"", "not the weights"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not the weights"),
        (safetensors.numpy.save({"conv1.weight": np.zeros(3)}), "lacks 'conv_stem.weight'"),
        (safetensors.numpy.save({"conv_stem.weight": np.zeros((32, 3, 3, 3))}), "not the weights"),
    ],
    ids=["absent", "empty", "pointer", "another network", "a wider one"],
)
def test_a_folder_without_the_right_weights_is_an_error_that_names_the_file(tmp_path, content, cause):
    if content is not None:
        (tmp_path / FILE).write_bytes(content)
    with pytest.raises(WorktopError, match=f"{FILE}: .*{cause}"):
        with_network(from_folder(tmp_path), [meal(1)])


def test_other_weights_under_the_pinned_name_are_refused(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / f"models--{HUB_WEIGHTS.replace('/', '--')}" / "snapshots" / REVISION)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(WorktopError, match="not the pinned weights"):
        with_network(Settings(), [meal(1)])


def online(cache, **changes):
    """Seek the default weights in a process that may use the network."""
    script = (
        "from tests.tools.learning.test_pretrained import Settings, meal, with_network;"
        "print(with_network(Settings(), [meal(1)]).embedding.network is not None)"
    )
    environment = os.environ | {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(cache), **changes}
    done = run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120)
    return done.stdout.strip() == "True", done.stderr


@pytest.mark.slow
def test_a_hub_that_never_answers_is_tried_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        found, said = online(tmp_path, HF_ENDPOINT=f"http://127.0.0.1:{mute.getsockname()[1]}", no_proxy="*")
    assert not found
    assert "going on with motion alone" in said
    assert "Retrying" not in said


@pytest.mark.slow
def test_the_pinned_weights_download_once_and_give_what_timm_gives(tmp_path):
    found, said = online(tmp_path)
    assert found, said
    assert "downloading" in said
    assert online(tmp_path, HF_HUB_OFFLINE="1") == (True, "")
    [path] = tmp_path.glob(f"*/snapshots/{REVISION}/{FILE}")
    assert_matches_timm(read_network(path)[0].weights, "pretrained")


def test_the_same_movement_in_an_unfamiliar_scene_is_null_until_the_model_is_adapted_to_it(trained):
    def elsewhere(seed):
        frames = [replace(frame, picture=frame.picture ^ stripes) for frame in meal(seed).inputs()]
        return replace(meal(seed), inputs=lambda: iter(frames), fingerprint=lambda: f"striped {seed}")

    def named_share(model):
        found = score_model(model, [elsewhere(5)], executor)
        return np.mean(found.outcomes[0].y_pred != found.classes.index("null"))

    stripes = np.uint8(np.arange(320)[:, None] // 8 % 2 * (128, 0, 192))
    model, executor = load_model(trained[0]), trained[1]
    how = Adaptation.of("combination", None, model.method)
    assert named_share(model) == 0
    assert named_share(adapt(model, [elsewhere(4)], how, [], executor).model) > 0.5
