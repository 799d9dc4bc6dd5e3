"""Finds the weights of the pretrained image network: in a folder, in Hugging Face's cache, or on its hub."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from worktop.models.errors import WorktopError
from worktop.models.features import describers_for, mobilenet
from worktop.models.features.embedding import EMBEDDING
from worktop.models.settings import HUB_WEIGHTS, Network, Settings
from worktop.models.training.recordings import Example

REVISION = "76b303ec28c466e9df37f4745dfb7aef20ab87ae"
SHA256 = "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697"
FILE = "model.safetensors"
NO_WEIGHTS = "none"
_MAX_BYTES = 64 * 2**20
_ANSWER_S = 3
_RATE_ALONE_HZ = 7.5  # a model without utensils has only the camera, and spends no time on locating them


class HubUnreachable(WorktopError):
    """The weights are not in the cache, and could not be downloaded."""


def with_network(settings: Settings, examples: Sequence[Example], folder: Path = Path()) -> Settings:
    """The settings with the image network, and the fusion that suits it, if these recordings call for it.

    A relative `embedding.weights` starts at `folder`. If the network is only the default and cannot be had,
    this says so and returns the settings as they were.
    """
    chosen, source = settings.features.names or settings.features.preferred, settings.embedding.weights
    is_named = EMBEDDING in describers_for(chosen)
    if not all("images" in example.rig.sensors for example in examples) or (chosen and not is_named):
        return settings
    if source == NO_WEIGHTS:
        if is_named:
            raise WorktopError(
                f"the feature {EMBEDDING} needs the network, but embedding.weights is {source}"
            )
        return settings
    try:
        path = _from_hub() if source == HUB_WEIGHTS else folder / Path(source).expanduser()
    except HubUnreachable as error:
        if is_named:
            raise
        print(f"note: going on with motion alone, because {error}", file=sys.stderr)
        return settings
    network, sha256 = read_network(path / FILE if path.is_dir() else path)
    if source == HUB_WEIGHTS and sha256 != SHA256:
        raise WorktopError(f"{path.resolve()}: not the pinned weights of {source}; delete it and try again")
    if "kernel" not in settings.classifier.model_fields_set:
        settings = settings.with_classifier(kernel="aligned")
    if "rate_hz" not in settings.embedding.model_fields_set and not all(e.rig.utensils for e in examples):
        settings = settings.with_embedding(rate_hz=_RATE_ALONE_HZ)
    # A model says which weights it has, and not where its maker kept them.
    name = HUB_WEIGHTS if sha256 == SHA256 else f"sha256:{sha256}"
    return settings.with_embedding(weights=name, network=network)


def read_network(path: Path) -> tuple[Network, str]:
    """The network in a `timm` checkpoint of MobileNetV3-Small, and the file's SHA-256."""
    if not path.is_file():
        raise WorktopError(
            f"{path}: not found; embedding.weights may be {HUB_WEIGHTS}, "
            f"a folder with its {FILE}, or {NO_WEIGHTS}"
        )
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is too large")
        content = path.read_bytes()
        weights = mobilenet.fold(safetensors.numpy.load(content))
        if not all(np.isfinite(matrix).all() for matrix in weights.values()):
            raise ValueError("some are not numbers")
    except OSError as error:
        raise WorktopError(f"{path}: {error.strerror}") from error
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise WorktopError(f"{path}: not the weights of timm's mobilenetv3_small_100 ({cause})") from error
    return Network(weights), hashlib.sha256(content).hexdigest()


def _from_hub() -> Path:
    import huggingface_hub as hub  # slow to import, and only training on video needs it

    if isinstance(cached := hub.try_to_load_from_cache(HUB_WEIGHTS, FILE, revision=REVISION), str):
        return Path(cached)
    try:
        # One short try first, since a download retries for minutes.
        url = hub.hf_hub_url(HUB_WEIGHTS, FILE, revision=REVISION)
        hub.get_hf_file_metadata(url, token=False, timeout=_ANSWER_S)
        print(f"downloading the image network {HUB_WEIGHTS} (10 MB), once", file=sys.stderr)
        return Path(hub.hf_hub_download(HUB_WEIGHTS, FILE, revision=REVISION, token=False))
    except Exception as error:  # each of its HTTP libraries has errors of its own
        raise HubUnreachable(
            f"the image network could not be downloaded ({type(error).__name__}); go online once, "
            f"or set embedding.weights to a folder with the {FILE} of {HUB_WEIGHTS}"
        ) from error
