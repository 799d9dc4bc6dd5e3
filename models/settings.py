"""Settings of the method, and the two profiles that preset them.

Durations are in seconds. Lengths in pixels are those of a frame 640 wide, and scale with the frame.
"""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, InstanceOf, PlainSerializer, ValidationError, field_validator

from worktop.models.errors import WorktopError, explain
from worktop.models.rig import Positive, Table

if TYPE_CHECKING:  # clients import this module, and must not load numpy
    from worktop.models.arrays import Arrays

SIGNED_KERNELS = ("gaussian", "polynomial")
"""The kinds that suit any numbers. The others need histograms."""
KERNELS = (*SIGNED_KERNELS, "chi2", "h-int", "jpl-int", "dc-int")
REFERENCE_WIDTH_PX = 640
HUB_WEIGHTS = "timm/mobilenetv3_small_100.lamb_in1k"


Profile = Literal["fast", "thesis"]


class TimingSettings(Table):
    """Which frames are examined, and when."""

    min_gap_s: float = Field(default=0.045, ge=0, le=0.1)
    """A frame that comes sooner after the last one examined only repeats that one's results."""
    always_wait: bool = False
    """Whether to wait for late data even while no sensor is sending, and so place the first packet too."""


class FlowSettings(Table):
    """Dense optical flow."""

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
    """Finding each utensil among the picture's trajectories."""

    scorer: str = "matching"
    depth: Literal["fixed", "measured"] = "fixed"
    still_s: float = Field(default=1.0, gt=0)
    """τt: a utensil that has not moved for this long is no longer in use."""

    # The rest are for the thesis's scorers, `tdt` and `ncc`.
    smoothing_s: float = Field(default=0.02, gt=0, le=0.15)
    threshold_m_s2: float = Field(default=0.5, gt=0)
    """τa: acceleration beyond gravity that counts as movement."""
    two_sided: bool = True
    """Whether a norm below gravity counts too."""
    memory_s: float = Field(default=18.5, gt=0)
    """Scores decay by 1/e in this time: α = 0.9982 at 30 Hz."""
    restart: Literal["none", "cold", "nearest", "kde"] = "nearest"
    """Where scores start from when a still utensil moves again."""
    kde_sigma_px: float = Field(default=10, gt=0)
    ncc_window_s: float = Field(default=5, gt=0, le=30)


class TrackletSettings(Table):
    """The short tracks that features count."""

    grid_px: float = Field(default=10, ge=4, le=160)
    length_s: float = Field(default=0.5, ge=0.1, le=1)
    points: int = Field(default=16, ge=3, le=32)
    still_px: float = Field(default=4, gt=0)
    """A tracklet that strays less than this has no shape, only noise."""
    seed_px_s: float = Field(default=10, ge=0)
    """Tracklets start only where the picture moves at least this fast."""


_THESIS_SENSING = {
    "timing": {"min_gap_s": 0, "always_wait": True},
    "flow": {"method": "farneback", "width_px": 640},
    "localization": {"scorer": "tdt", "smoothing_s": 0.01, "threshold_m_s2": 1.0, "two_sided": False},
    "tracklets": {"grid_px": 5, "points": 16, "seed_px_s": 0},
}


def parse_kernel(name: str) -> tuple[str, float]:
    """`kind` or `kind:number`. The number is a polynomial's degree, and multiplies another kernel's γ."""
    kind, _, number = name.partition(":")
    if kind not in KERNELS:
        raise ValueError(f"unknown kernel {kind!r}; choose from {', '.join(KERNELS)}")
    value = float(number or (2 if kind == "polynomial" else 1))
    if kind == "polynomial" and value not in range(1, 6):
        raise ValueError(f"{name}: the degree must be 1, 2, 3, 4 or 5")
    if not 0 < value <= 1000 or (kind == "h-int" and number):
        raise ValueError(f"{name}: h-int takes no number, and the others one above 0 and up to 1000")
    return kind, value


def _known(name: str) -> str:
    parse_kernel(name)
    return name


def _signed(name: str) -> str:
    if parse_kernel(name)[0] not in SIGNED_KERNELS:
        raise ValueError(f"{name} needs histograms; choose from {', '.join(SIGNED_KERNELS)}")
    return name


Kernel = Annotated[str, AfterValidator(_known)]
SignedKernel = Annotated[str, AfterValidator(_signed)]
Words = Annotated[int, Field(ge=2, le=4000)]


class MotionSettings(Table):
    """The motion features of Özkan et al., and `appearance`."""

    rate_hz: float = Field(default=15, ge=5, le=60)
    """How often descriptors are made, whatever the camera's rate."""
    hof_cells: int = Field(default=3, ge=1, le=16)
    """Along each side of the frame."""
    hof_span_s: float = Field(default=0.1, gt=0, le=2)
    hof_words: Words = 256
    log_c_span_s: float = Field(default=0.2, gt=0, le=2)
    log_c_words: Words = 256
    cuboid_sigma_px: float = Field(default=4, ge=4, le=32)
    cuboids_at_once: int = Field(default=16, ge=1, le=200)
    """Only the strongest are kept, since a moving camera excites the detector everywhere."""
    cuboid_words: Words = 256
    appearance_cell_px: int = Field(default=32, ge=8, le=160)
    appearance_sigma_px: float = Field(default=80, gt=0)
    appearance_words: Words = 32


class MklSettings(Table):
    """Multiple kernel learning."""

    histogram_kernels: tuple[Kernel, ...] = Field(
        default=("gaussian", "chi2", "h-int", "dc-int"), min_length=1, max_length=16
    )
    """Each histogram feature gets one of each."""
    other_kernels: tuple[SignedKernel, ...] = Field(
        default=("gaussian", "gaussian:4", "polynomial"), min_length=1, max_length=16
    )
    channel_kernel: Kernel = "dc-int"
    """What `multi-channel` uses for every histogram; other features get a Gaussian."""
    gap: float = Field(default=0.01, gt=0, lt=1)
    """SimpleMKL stops at this duality gap, as a share of its objective."""
    trials: int = Field(default=50, ge=1, le=500)
    draw_share: float = Field(default=0.5, gt=0, le=1)
    """Draws in each trial of Boosted MKL, with replacement, as a share of the training set."""
    seed: int = Field(default=0, ge=0)


class Network:
    """The weights of a pretrained network. Equal weights are equal, and have one `repr` for cache keys."""

    def __init__(self, weights: Arrays) -> None:
        self.weights = weights
        self._digest = hashlib.sha256(
            b"".join(weights[name].tobytes() for name in sorted(weights))
        ).hexdigest()

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"Network({self._digest})"


class EmbeddingSettings(Table):
    """The pretrained image network."""

    weights: str = HUB_WEIGHTS
    """Where training finds it: this name on Hugging Face, a folder, or `none` to do without."""
    rate_hz: float = Field(default=4, ge=1, le=15)
    """How often each view is embedded while something moves."""
    network: Annotated[InstanceOf[Network] | None, PlainSerializer(lambda _: None, when_used="json")] = None
    """The weights themselves, once found. A model file holds them among its arrays."""


class FeatureSettings(Table):
    """Which features are used, their window and their codebooks."""

    names: tuple[str, ...] = Field(default=(), max_length=32)
    """Empty chooses the best that all the recordings support."""
    preferred: tuple[str, ...] = Field(default=(), max_length=32)
    """What counts as the best, here and for fallbacks; empty leaves that to the release."""
    window_s: float = Field(default=3.0, ge=0.2, le=30)
    look_ahead_s: float = Field(default=0, ge=0, le=15)
    """How far the window reaches past the moment that it describes; results are that much later."""
    retlet_words: int = Field(default=32, ge=2, le=4000)
    tracklet_words: int = Field(default=64, ge=2, le=4000)
    drop_unknown_shapes: bool = True
    """Whether a tracklet that is more like no movement than like any word is left out of its histogram."""
    retlet_sigma_px: float = Field(default=360, gt=0)
    codebook_samples: int = Field(default=20_000, ge=100, le=1_000_000)
    codebook_restarts: int = Field(default=1, ge=1, le=20)


class ForestSettings(Table):
    """The random decision forest."""

    trees: int = Field(default=20, ge=1, le=1000)
    depth: int | None = Field(default=None, ge=1, le=40)
    """Searched among 8, 10 and 12 if absent."""
    column_share: float | None = Field(default=None, gt=0, le=1)
    """The share of columns tried at each node; searched among 1/3, 2/3 and 1 if absent."""


KernelCombination = Literal["sum-kernel", "sum-distance", "mean-distance", "aligned"]
_NOT_SEARCHABLE = {"name", "samples", "variations", "unlabelled_meals", "balance", "natural_prior", "search"}


class ClassifierSettings(Table):
    """The classifier, and the sample that it is trained on."""

    name: str = "ensemble"
    samples: int = Field(default=5000, ge=50, le=20_000)
    """Windows drawn from the recordings to train on."""
    variations: int = Field(default=8, ge=0, le=16)
    """For `ensemble`: how many histories, from altered meals, stand in for each window's own."""
    unlabelled_meals: int = Field(default=24, ge=0, le=100)
    """For `ensemble`: the most meals without labels that training labels by itself, and learns from."""
    balance: float = Field(default=0.5, ge=0, le=1)
    """1 draws equally from each class, 0 at the classes' natural shares."""
    natural_prior: bool = True
    """Whether posteriors allow for how common each class was, whatever shares were drawn. With values
    alone, they allow only for how common `null` was."""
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
    def augments(self) -> bool:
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
    margin: float = Field(default=0.9, ge=0, lt=1)
    """The most that a class must lead the label by, as the difference of their posteriors over the sum."""
    open_set: bool = True
    """Whether untaught movement is `null`, nothing starts in a still kitchen, and bouts are bounded."""


# Every value that the thesis's method relies on is here, even where it equals the default.
_THESIS_LEARNING = {
    "features": {
        "names": (),
        "preferred": ("accel-stats", "reference-tracklets", "absolute-tracklets", "retlets"),
        "retlet_sigma_px": 360,
        "window_s": 5.12,
        "look_ahead_s": 2.56,
        "retlet_words": 100,
        "tracklet_words": 500,
        "drop_unknown_shapes": False,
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
    "decision": {"smoothing_s": 0, "margin": 0, "open_set": False},
}


class Settings(Table):
    """The whole method, as a model file stores it."""

    profile: Profile = "fast"
    timing: TimingSettings = TimingSettings()
    flow: FlowSettings = FlowSettings()
    tracking: TrackingSettings = TrackingSettings()
    localization: LocalizationSettings = LocalizationSettings()
    tracklets: TrackletSettings = TrackletSettings()
    motion: MotionSettings = MotionSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    features: FeatureSettings = FeatureSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    decision: DecisionSettings = DecisionSettings()

    def with_classifier(self, **changes: object) -> Settings:
        """A copy with other values in the classifier's table."""
        return self.model_copy(update={"classifier": self.classifier.model_copy(update=changes)})

    def with_embedding(self, **changes: object) -> Settings:
        """A copy with other values in the image network's table."""
        return self.model_copy(update={"embedding": self.embedding.model_copy(update=changes)})


PROFILES: dict[str, dict[str, Any]] = {"fast": {}, "thesis": _THESIS_SENSING | _THESIS_LEARNING}


def named[Choice](kind: str, name: str, choices: Mapping[str, Choice]) -> Choice:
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
