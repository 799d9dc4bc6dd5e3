"""Settings of the method, and the two profiles that preset them.

Durations are in seconds. Lengths in pixels are those of a frame 640 wide, and scale with the frame.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from worktop.models.errors import WorktopError, explain
from worktop.models.rig import Table
from worktop.models.settings import learning, sensing
from worktop.models.settings.learning import ClassifierSettings, DecisionSettings, FeatureSettings
from worktop.models.settings.motion import MotionSettings
from worktop.models.settings.sensing import (
    FlowSettings,
    LocalizationSettings,
    TrackingSettings,
    TrackletSettings,
)

REFERENCE_WIDTH_PX = 640

_Choice = TypeVar("_Choice")


Profile = Literal["fast", "thesis"]


class Settings(Table):
    profile: Profile = "fast"
    flow: FlowSettings = FlowSettings()
    tracking: TrackingSettings = TrackingSettings()
    localization: LocalizationSettings = LocalizationSettings()
    tracklets: TrackletSettings = TrackletSettings()
    motion: MotionSettings = MotionSettings()
    features: FeatureSettings = FeatureSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    decision: DecisionSettings = DecisionSettings()


PROFILES: dict[str, dict[str, Any]] = {"fast": {}, "thesis": sensing.THESIS | learning.THESIS}


def named(kind: str, name: str, choices: Mapping[str, _Choice]) -> _Choice:
    """The tracker, feature or other part that a setting names."""
    if name not in choices:
        raise WorktopError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables laid over each other; later ones win."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            below = result.get(key)
            nested = isinstance(value, Mapping) and isinstance(below, Mapping)
            result[key] = merged(result[key], value) if nested else value
    return result


def settings_for(profile: str = "fast", *changes: Mapping[str, Any]) -> Settings:
    """A profile's settings, with nested tables of changes laid over them."""
    preset = named("profile", profile, PROFILES)
    try:
        return Settings.model_validate(merged(preset, *changes, {"profile": profile}))
    except ValidationError as error:
        raise WorktopError(explain(error)) from error
