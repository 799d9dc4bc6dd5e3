import hashlib
import json

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from tests.support.cooks import meal, small_settings
from worktop.models import model_file
from worktop.models.errors import WorktopError
from worktop.models.model_file import load_model, model_bytes
from worktop.models.training.executor import Executor
from worktop.models.training.train import train


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("svm", "forest", "knn"):
        settings = small_settings({"classifier": {"name": name, "forest": {"depth": 4, "column_share": 0.5}}})
        (folder / name).write_bytes(model_bytes(train([meal(0)], settings, Executor(folder, jobs=1))))
    return folder


def forge(source, target, change, *, sign=True):
    """A stranger can recompute the digest, so it proves nothing."""
    with safetensors.safe_open(source, "np") as file:
        metadata = json.loads(file.metadata()["worktop"])
    arrays = {name: np.array(array) for name, array in safetensors.numpy.load_file(source).items()}
    change(arrays, metadata)
    if sign:
        metadata["sha256"] = hashlib.sha256(b"".join(arrays[n].tobytes() for n in sorted(arrays))).hexdigest()
    safetensors.numpy.save_file(arrays, target, {"worktop": json.dumps(metadata)})
    return target


@pytest.mark.parametrize("name", ["svm", "forest", "knn"])
def test_round_trip(saved, tmp_path, name):
    model = load_model(forge(saved / name, tmp_path / "same", lambda *_: None))
    assert model_bytes(model) == (saved / name).read_bytes()
    assert model.heads[0].classifier.confusion.shape == (4, 4)


@pytest.mark.parametrize(
    ("name", "array", "change"),
    [
        ("svm", "head0/owners", lambda a: a + 4),
        ("svm", "head0/owners", lambda a: a.astype(float)),
        ("svm", "head0/duals", lambda a: a[:-1]),
        ("svm", "head0/vectors", lambda a: a[:, :-1].copy()),
        ("svm", "head0/gammas", lambda a: -a),
        ("svm", "head0/offsets", lambda a: a * np.nan),
        ("svm", "head0/confusion", lambda a: -a),
        ("svm", "prior", lambda a: a * 0),
        ("svm", "temperature", lambda a: a * 0),
        ("svm", "durations_s", lambda a: a * 0),
        ("svm", "transitions", lambda a: a[1:]),
        ("forest", "head0/children", lambda a: a * 0),
        ("forest", "head0/children", lambda a: np.where(a > 0, a + 10**9, a)),
        ("forest", "head0/children", lambda a: a.astype(float)),
        ("forest", "head0/columns", lambda a: a + 40),
        ("forest", "head0/roots", lambda a: a - 1),
        ("forest", "head0/leaves", lambda a: a * (np.arange(len(a)) % 7 > 0)[:, None]),
        ("knn", "head0/owners", lambda a: a - 1),
        ("knn", "head0/masses", lambda a: a * 0),
    ],
)
def test_forged_arrays_are_refused(saved, tmp_path, name, array, change):
    path = forge(saved / name, tmp_path / "bad", lambda a, _: a.update({array: change(a[array])}))
    with pytest.raises(WorktopError, match="bad: not a Worktop model, or a damaged one"):
        load_model(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, m: m.update(version=99), "format 99 is not known"),
        (lambda _, m: m.update(classes=["a", "a", "b", "c"]), "one name"),
        (lambda _, m: m.update(classes=["\x1b[2J", "a", "b", "c"]), "classes.0"),
        (lambda _, m: m.update(heads=[["os.system"]]), "unknown feature"),
        (lambda _, m: m.update(heads=[[]]), "damaged"),
        (lambda _, m: m["settings"]["features"].update(window_s=1e9), "window_s"),
        (lambda a, _: a.pop("head0/duals"), "damaged"),
    ],
)
def test_forged_descriptions_are_refused(saved, tmp_path, change, message):
    with pytest.raises(WorktopError, match=message):
        load_model(forge(saved / "svm", tmp_path / "bad", change))


def test_damage_is_noticed(saved, tmp_path, monkeypatch):
    content, path = (saved / "svm").read_bytes(), tmp_path / "bad"
    for damaged in (b"", b"\x80\x04cos\nsystem\n.", content[:-9], content[:-1] + bytes([content[-1] ^ 1])):
        path.write_bytes(damaged)
        with pytest.raises(WorktopError, match="damaged"):
            load_model(path)
    with pytest.raises(WorktopError, match="no such model file"):
        load_model(tmp_path)
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 100)
    with pytest.raises(WorktopError, match="larger than"):
        load_model(saved / "svm")
