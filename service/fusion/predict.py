"""Sets up fusion from a configuration, and gives a recording's results without the bus."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from worktop.models.errors import WorktopError
from worktop.models.model import Model
from worktop.models.model_file import load_model
from worktop.models.pipeline import Pipeline
from worktop.models.rig import Rig
from worktop.service.bus.wire import Stamper
from worktop.service.config import Config
from worktop.service.fusion.core import Fusion
from worktop.service.fusion.health import HealthTracker
from worktop.service.messages import Result
from worktop.service.prompts.prompter import Prompter, PromptLoop
from worktop.service.recipes.monitor import configured_monitor
from worktop.service.recordings import Recording

log = logging.getLogger(__name__)


def note_ignored(model: Model, rigs: Iterable[Rig]) -> None:
    """Log the streams that play no part in recognition."""
    if names := model.ignores(rigs):
        log.warning("the model does not know %s, and ignores that input", ", ".join(names))


def load_pipeline(rig: Rig, config: Config, model_path: Path | None, profile: str | None) -> Pipeline:
    """The pipeline of a model, which brings its own settings. `profile` is what the user asked for."""
    model = load_model(model_path) if model_path else None
    if model and profile and profile != model.settings.profile:
        raise WorktopError(
            f"{model_path} was trained with the {model.settings.profile} profile, not {profile}; "
            "leave out --profile, or train with it"
        )
    if model:
        note_ignored(model, [rig])
    # More threads gain nothing on so little data, and could change the order of a sum between runs.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    try:
        return Pipeline(rig, config.settings(profile), model)
    except WorktopError as error:
        raise WorktopError(f"{model_path}: {error}" if model else str(error)) from error


def replay_fusion(recording: Recording, rig: Rig, config: Config, profile: str | None) -> Fusion:
    """Starts from nothing but the recording, so that every replay of it gives the same results."""
    run = hashlib.sha256(recording.header.id.encode()).hexdigest()[:12]
    pipeline = load_pipeline(rig, config, config.model, profile)
    batteries = HealthTracker(rig.streams, config.receiver.suspect_after_meals)
    fusion = Fusion(rig, pipeline, Stamper("replay", run), batteries, configured_monitor(config, rig))
    if config.prompts.enabled:
        fusion.prompts = PromptLoop(Prompter(fusion.recipes.recipes, config.prompts, config.zone))
    return fusion


def predict(recording: Recording, config: Config, profile: str | None = None) -> Iterator[Result]:
    """What a replay publishes. A cut-off recording gives the beginning of what the whole one would."""
    fusion = replay_fusion(recording, config.adjust(recording.rig), config, profile)
    for _, message in recording.messages():
        if item := fusion.input_of(message):
            yield from fusion.push(item)
    if recording.complete:
        yield from fusion.finish()
