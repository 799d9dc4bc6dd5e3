"""Settings of the method, and the two profiles that preset them.

Durations are in seconds. Lengths in pixels are those of a frame 640 wide, and scale with the frame.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from worktop.models.errors import WorktopError, explain
from worktop.models.rig import Table

REFERENCE_WIDTH_PX = 640

_Choice = TypeVar("_Choice")


class FlowSettings(Table):
    method: str = "dis"
    width_px: int = Field(default=320, ge=64, le=1280)
    """Wider frames are shrunk to this before anything looks at them."""


class TrackingSettings(Table):
    """The trajectories among which utensils are sought (thesis 3.3)."""

    method: str = "grid"
    grid_px: float = Field(default=24, ge=8, le=160)
    merge_px: float = Field(default=5, ge=2, le=80)
    corners: int = Field(default=96, ge=1, le=2000)
    """How many points KLT follows, at least `corner_gap_px` apart when chosen."""
    corner_gap_px: float = Field(default=14, ge=1, le=160)


class LocalizationSettings(Table):
    scorer: str = "tdt"
    depth: Literal["fixed", "measured"] = "fixed"
    smoothing_s: float = Field(default=0.03, gt=0, le=0.15)
    threshold_m_s2: float = Field(default=1.0, gt=0)
    """τa: acceleration beyond gravity that counts as movement."""
    two_sided: bool = False
    """Whether a norm below gravity counts too."""
    memory_s: float = Field(default=18.5, gt=0)
    """Scores decay by 1/e in this time: α = 0.9982 at 30 Hz."""
    still_s: float = Field(default=1.0, gt=0)
    """τt: a utensil that has not moved for this long is lying still."""
    restart: Literal["none", "cold", "nearest", "kde"] = "nearest"
    """Where scores start from when a still utensil moves again."""
    kde_sigma_px: float = Field(default=10, gt=0)
    ncc_window_s: float = Field(default=5, gt=0, le=30)


class TrackletSettings(Table):
    grid_px: float = Field(default=10, ge=4, le=160)
    length_s: float = Field(default=0.5, ge=0.1, le=1)
    points: int = Field(default=16, ge=3, le=32)
    still_px: float = Field(default=4, gt=0)
    """A tracklet that strays less than this has no shape, only noise."""
    seed_px_s: float = Field(default=10, ge=0)
    """Tracklets start only where the picture moves at least this fast."""


class FeatureSettings(Table):
    names: tuple[str, ...] = Field(default=(), max_length=32)
    """Empty chooses the best that all the recordings support."""
    window_s: float = Field(default=3.0, ge=0.2, le=30)
    look_ahead_s: float = Field(default=0, ge=0, le=15)
    """How far the window reaches past the moment that it describes; results are that much later."""
    retlet_words: int = Field(default=32, ge=2, le=4000)
    tracklet_words: int = Field(default=64, ge=2, le=4000)
    retlet_sigma_px: float = Field(default=360, gt=0)
    codebook_samples: int = Field(default=20_000, ge=100, le=1_000_000)
    codebook_restarts: int = Field(default=1, ge=1, le=20)


class ClassifierSettings(Table):
    name: str = "svm"
    samples: int = Field(default=5000, ge=50, le=20_000)
    """Windows drawn from the recordings to train on."""
    balance: float = Field(default=0.5, ge=0, le=1)
    """1 draws equally from each class, 0 at the classes' natural shares."""
    natural_prior: bool = True
    """Whether posteriors allow for how common each class was, whatever shares were drawn."""
    cost: float = Field(default=3, gt=0)
    gammas: dict[str, float] = {}
    """γ by feature; one over the mean distance between training windows where absent."""


class DecisionSettings(Table):
    """How a flickering posterior becomes the steady label."""

    smoothing_s: float = Field(default=0.3, ge=0, le=10)
    margin: float = Field(default=0.15, ge=0, lt=1)


Profile = Literal["fast", "thesis"]


class Settings(Table):
    profile: Profile = "fast"
    flow: FlowSettings = FlowSettings()
    tracking: TrackingSettings = TrackingSettings()
    localization: LocalizationSettings = LocalizationSettings()
    tracklets: TrackletSettings = TrackletSettings()
    features: FeatureSettings = FeatureSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    decision: DecisionSettings = DecisionSettings()


PROFILES: dict[str, dict[str, Any]] = {
    "fast": {},
    "thesis": {
        "flow": {"method": "farneback", "width_px": 640},
        "localization": {"smoothing_s": 0.01},
        "tracklets": {"grid_px": 5, "points": 16, "seed_px_s": 0},
        "features": {
            "window_s": 5.12,
            "look_ahead_s": 2.56,
            "retlet_words": 100,
            "tracklet_words": 500,
            "codebook_samples": 100_000,
            "codebook_restarts": 8,
        },
        "classifier": {
            "balance": 1,
            "natural_prior": False,
            "gammas": {"accel-stats": 0.03125, "reference-tracklets": 2},
        },
        "decision": {"smoothing_s": 0, "margin": 0},
    },
}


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
