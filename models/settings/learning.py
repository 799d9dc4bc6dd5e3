"""Settings of features, classifiers and the steady label."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from worktop.models.rig import Positive, Table
from worktop.models.settings.motion import MklSettings


class FeatureSettings(Table):
    names: tuple[str, ...] = Field(default=(), max_length=32)
    """Empty chooses the best that all the recordings support."""
    preferred: tuple[str, ...] = Field(default=(), max_length=32)
    """What counts as the best, here and for fallbacks; empty leaves that to the release."""
    window_s: float = Field(default=3.0, ge=0.2, le=30)
    look_ahead_s: float = Field(default=0, ge=0, le=15)
    """How far the window reaches past the moment that it describes; results are that much later."""
    retlet_words: int = Field(default=32, ge=2, le=4000)
    tracklet_words: int = Field(default=64, ge=2, le=4000)
    retlet_sigma_px: float = Field(default=360, gt=0)
    codebook_samples: int = Field(default=20_000, ge=100, le=1_000_000)
    codebook_restarts: int = Field(default=1, ge=1, le=20)


class ForestSettings(Table):
    trees: int = Field(default=20, ge=1, le=1000)
    depth: int | None = Field(default=None, ge=1, le=40)
    """Searched among 8, 10 and 12 if absent."""
    column_share: float | None = Field(default=None, gt=0, le=1)
    """The share of columns tried at each node; searched among 1/3, 2/3 and 1 if absent."""


KernelCombination = Literal["sum-kernel", "sum-distance", "mean-distance"]
_NOT_SEARCHABLE = {"name", "samples", "variations", "balance", "natural_prior", "search"}


class ClassifierSettings(Table):
    name: str = "ensemble"
    samples: int = Field(default=5000, ge=50, le=20_000)
    """Windows drawn from the recordings to train on."""
    variations: int = Field(default=8, ge=0, le=16)
    """For `ensemble`: how many histories, from altered meals, stand in for each window's own."""
    balance: float = Field(default=0.5, ge=0, le=1)
    """1 draws equally from each class, 0 at the classes' natural shares."""
    natural_prior: bool = True
    """Whether posteriors allow for how common each class was, whatever shares were drawn."""
    cost: float = Field(default=3, gt=0)
    gammas: dict[str, Positive] = {}
    """γ by feature; one over the mean distance between training windows where absent."""
    kernel: KernelCombination = "sum-kernel"
    """How an SVM joins the features' distances."""
    fusion: Literal["early", "sum", "product", "forest"] = "early"
    """`early` gives one classifier all features; the others join one classifier for each."""
    neighbours: int = Field(default=64, ge=1, le=5000)
    forest: ForestSettings = ForestSettings()
    mkl: MklSettings = MklSettings()
    search: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = {}
    """Values for inner folds to choose among, by dotted key of this table."""

    @property
    def varies(self) -> bool:
        """Whether training adds to what the recordings show."""
        return self.name == "ensemble" and self.variations > 0

    @field_validator("search", mode="before")
    @classmethod
    def _dotted(cls, search: Any) -> Any:
        if not isinstance(search, dict):
            return search
        if fixed := _NOT_SEARCHABLE & set(search):
            raise ValueError(f"{min(fixed)} cannot be searched; compare its values with `evaluate --sweep`")
        return _flattened(search)


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def change(key: str, value: Any) -> dict[str, Any]:
    """The nested tables that give a dotted setting this value."""
    first, _, rest = key.partition(".")
    return {first: change(rest, value) if rest else value}


class DecisionSettings(Table):
    """How a flickering posterior becomes the steady label."""

    smoothing_s: float = Field(default=0.1, ge=0, le=10)
    margin: float = Field(default=0.7, ge=0, lt=1)
    """The most that a class must lead the label by, as the difference of their posteriors over the sum."""


# Every value that the thesis's method relies on is here, even where it equals the default.
THESIS = {
    "features": {
        "names": (),
        "preferred": ("accel-stats", "reference-tracklets", "absolute-tracklets", "retlets"),
        "retlet_sigma_px": 360,
        "window_s": 5.12,
        "look_ahead_s": 2.56,
        "retlet_words": 100,
        "tracklet_words": 500,
        "codebook_samples": 100_000,
        "codebook_restarts": 8,
    },
    "classifier": {
        "name": "svm",
        "samples": 5000,
        "cost": 3,
        "kernel": "sum-kernel",
        "fusion": "early",
        "neighbours": 64,
        "forest": {"trees": 20, "depth": None, "column_share": None},
        "balance": 1,
        "natural_prior": False,
        "gammas": {"accel-stats": 0.03125, "reference-tracklets": 2},
    },
    "decision": {"smoothing_s": 0, "margin": 0},
}
