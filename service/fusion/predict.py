"""A recording's results without the bus."""

import hashlib
from collections.abc import Iterator

from worktop.models.rig import Rig
from worktop.service.bus.wire import Stamper
from worktop.service.config import Config
from worktop.service.fusion.batteries import Batteries
from worktop.service.fusion.core import Fusion
from worktop.service.fusion.recognizer import load_recognizer
from worktop.service.messages import Result
from worktop.service.recipes.guide import Place, configured_guide
from worktop.service.recordings import Recording


def replay_fusion(recording: Recording, rig: Rig, config: Config, profile: str | None) -> Fusion:
    """Starts from nothing but the recording, so that every replay of it gives the same results."""
    run = hashlib.sha256(recording.header.id.encode()).hexdigest()[:12]
    recognizer = load_recognizer(rig, config, config.model, profile)
    batteries = Batteries(rig.utensils, config.receiver.suspect_after_meals)
    return Fusion(rig, recognizer, Stamper("replay", run), batteries, configured_guide(config, Place()))


def predict(recording: Recording, config: Config, profile: str | None = None) -> Iterator[Result]:
    """What a replay publishes. A cut-off recording gives the beginning of what the whole one would."""
    fusion = replay_fusion(recording, config.adjust(recording.rig), config, profile)
    for _, message in recording.messages():
        if item := fusion.input_of(message):
            yield from fusion.push(item)
    if recording.complete:
        yield from fusion.finish()
