"""A model on disk: safetensors arrays and JSON metadata, so that opening one runs no code."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError

from worktop.models.arrays import Arrays
from worktop.models.classifiers.base import expect, nested, under
from worktop.models.classifiers.fusion import Combination
from worktop.models.decoder import SequencePriors
from worktop.models.errors import WorktopError, explain
from worktop.models.features import mobilenet
from worktop.models.features.bag_of_words import BagOfWords
from worktop.models.features.embedding import Embedding
from worktop.models.model import MAX_TEMPERATURE, Model, Provenance, new_head
from worktop.models.rig import KINDS, MAX_CLASSES, MAX_STREAMS, Name, Stream, Table
from worktop.models.settings import Network, Settings
from worktop.models.tracking.scene import SCENE, SCENE_SHAPE

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 256 * 2**20


class _Description(Table):
    settings: Settings
    streams: tuple[Stream, ...] = Field(max_length=MAX_STREAMS)
    classes: tuple[Name, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    provenance: Provenance
    heads: tuple[tuple[str, ...], ...] = Field(min_length=1, max_length=2 ** len(KINDS) - 1)


def model_bytes(model: Model) -> bytes:
    """The content of a model's file."""
    arrays: Arrays = {
        "prior": model.prior,
        "temperature": np.array([model.temperature]),
        **model.sequence_priors._asdict(),
        **nested("codebook", dict(model.codebooks)),
    }
    for number, head in enumerate(model.heads):
        arrays |= nested(f"head{number}", head.classifier.arrays)
    for number, detectors in enumerate(model.novelty.sets if model.novelty else ()):
        arrays |= nested(f"novelty{number}", detectors)
    if network := model.settings.embedding.network:
        arrays |= nested("network", network.weights)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    description = _Description(
        settings=model.settings,
        streams=model.streams,
        classes=model.classes,
        provenance=model.provenance,
        heads=tuple(head.features for head in model.heads),
    )
    metadata = {"version": FORMAT_VERSION, "sha256": _digest(arrays), **description.model_dump(mode="json")}
    content = safetensors.numpy.save(arrays, {"worktop": json.dumps(metadata)})
    if len(content) > MAX_MODEL_BYTES:
        raise WorktopError(f"the model would exceed {MAX_MODEL_BYTES >> 20} MB; use fewer samples or words")
    return content


def load_model(path: Path) -> Model:
    """Read and check a model file of any version. Raises `WorktopError`, which names the file."""
    try:
        if not path.is_file():
            raise WorktopError("no such model file")
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise WorktopError(f"larger than the {MAX_MODEL_BYTES >> 20} MB that a model may be")
        # Not memory-mapped, or overwriting the file during a reload would kill the process.
        return _parse(path.read_bytes())
    except WorktopError as error:
        raise WorktopError(f"{path}: {error}") from error
    except OSError as error:
        raise WorktopError(f"{path}: {error.strerror}") from error
    except Exception as error:  # the arrays are a stranger's, and any library may object to them
        cause = explain(error) if isinstance(error, ValidationError) else str(error).partition("\n")[0]
        raise WorktopError(f"{path}: not a Worktop model, or a damaged one ({cause})") from error


def _parse(content: bytes) -> Model:
    arrays = {name: np.array(array) for name, array in safetensors.numpy.load(content).items()}
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = json.loads(header["__metadata__"]["worktop"])
    if (version := metadata.pop("version")) not in (1, FORMAT_VERSION):
        raise WorktopError(f"model format {version} is not known to this Worktop; upgrade it")
    if metadata.pop("sha256") != _digest(arrays) or not all(np.isfinite(a).all() for a in arrays.values()):
        raise ValueError("its arrays have changed since it was saved")
    if version == 1:
        metadata["streams"] = [Stream.motion(name) for name in metadata.pop("utensils")]
        flow = metadata["settings"]["flow"]
        flow["method"] = flow["method"].replace("dis", "cold-dis")
        metadata["settings"]["features"]["drop_unknown_shapes"] = False
        metadata["settings"]["timing"] = {"min_gap_s": 0, "always_wait": True}
        metadata["settings"]["decision"]["open_set"] = metadata["settings"]["profile"] != "thesis"
        arrays |= SequencePriors.from_means(arrays["durations_s"], arrays["follows"])._asdict()
    described = _Description.model_validate(metadata)
    settings, streams, classes = described.settings, described.streams, len(described.classes)
    if weights := under("network", arrays):
        expect(weights, **mobilenet.SHAPES)
        settings = settings.with_embedding(network=Network({k: v.astype("f") for k, v in weights.items()}))

    if len(set(described.classes)) < classes or len({stream.name for stream in streams}) < len(streams):
        raise ValueError("two classes or streams have one name")
    each = (classes,)
    expect(arrays, prior=each, durations_s=each, transitions=(classes, classes), limits_s=each)
    priors = SequencePriors._make(arrays[name] for name in SequencePriors._fields)
    if min(priors.durations_s.min(), priors.limits_s.min()) <= 0:
        raise ValueError("its activities take no time")
    if priors.transitions.min() < 0:
        raise ValueError("its transitions are not probabilities")
    if not 1 <= (temperature := arrays.get("temperature", np.ones(1)).item()) <= MAX_TEMPERATURE:
        raise ValueError("its temperature is out of range")
    heads = tuple(new_head(settings, features, streams, classes) for features in described.heads)
    if described.provenance.adapted and described.provenance.adapted.method == "combination":
        heads = tuple(replace(head, classifier=Combination(head.classifier)) for head in heads)
    for number, head in enumerate(heads):
        classifier = head.classifier.load(under(f"head{number}", arrays))
        trial = classifier.predict_proba(np.zeros((1, classifier.blocks[-1].columns.stop), np.float32))
        if not (trial @ arrays["prior"]).item() > 0 or arrays["prior"].min() <= 0:
            raise ValueError("it gives no probabilities")
    codebooks = under("codebook", arrays)
    model = Model(
        settings,
        streams,
        described.classes,
        described.provenance,
        codebooks,
        heads,
        arrays["prior"],
        priors,
        temperature=temperature,
    )
    for name, feature in model.new_features().items():
        if isinstance(feature, BagOfWords):
            expect(codebooks, **{name: (feature.words, feature.descriptor_size)})
        elif isinstance(feature, Embedding):
            expect(codebooks, **{name: feature.codebook_shape})
            if not weights:
                raise ValueError("it lacks the image network")
    if SCENE in codebooks:
        expect(codebooks, **{SCENE: (len(codebooks[SCENE]), *SCENE_SHAPE)})
    return model.with_detectors(under("novelty0", arrays), under("novelty1", arrays))


def _digest(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
