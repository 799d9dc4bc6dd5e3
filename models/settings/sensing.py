"""Settings of flow, tracking and localization."""

from typing import Literal

from pydantic import Field

from worktop.models.rig import Table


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
    grid_px: float = Field(default=10, ge=4, le=160)
    length_s: float = Field(default=0.5, ge=0.1, le=1)
    points: int = Field(default=16, ge=3, le=32)
    still_px: float = Field(default=4, gt=0)
    """A tracklet that strays less than this has no shape, only noise."""
    seed_px_s: float = Field(default=10, ge=0)
    """Tracklets start only where the picture moves at least this fast."""


THESIS = {
    "flow": {"method": "farneback", "width_px": 640},
    "localization": {"scorer": "tdt", "smoothing_s": 0.01, "threshold_m_s2": 1.0, "two_sided": False},
    "tracklets": {"grid_px": 5, "points": 16, "seed_px_s": 0},
}
