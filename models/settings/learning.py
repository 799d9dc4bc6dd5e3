"""Settings of features, classifiers and the steady label."""

from pydantic import Field

from worktop.models.rig import Table
from worktop.models.settings.motion import MklSettings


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
    mkl: MklSettings = MklSettings()


class DecisionSettings(Table):
    """How a flickering posterior becomes the steady label."""

    smoothing_s: float = Field(default=0.3, ge=0, le=10)
    margin: float = Field(default=0.15, ge=0, lt=1)


THESIS = {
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
}
