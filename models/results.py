"""What comes out of the pipeline."""

from dataclasses import dataclass
from typing import Literal

from worktop.models.arrays import Bools, Floats

Status = Literal["ok", "degraded", "unavailable"]
SensorState = Literal["ok", "unused", "silent", "dark", "covered", "frozen"]
"""`unused` was never configured, and is no fault. The last three are a camera's."""


@dataclass(frozen=True, slots=True)
class Sensing:
    """What the sensors showed at one moment. Arrays follow the rig's order of utensils."""

    time_ns: int
    camera: SensorState
    receiver: SensorState
    moving: bool
    in_use: Bools
    locations_px: Floats
    """(utensils, 2) in the frame's own pixels; NaN where unknown."""
    confidence: Floats
    paths: Floats
    """(frames, tracks, 2) in reference pixels."""
    scale: float
    """The frame's own pixels to one reference pixel."""
    similarity: Floats
    """(utensils, tracks): how well each trajectory matches each utensil, from 0 to 1."""
    camera_offset_s: float | None = None
    """How much later the camera stamps a movement than the accelerometers do, once that is clear."""

    @property
    def trails_px(self) -> Floats:
        """(tracks, frames, 2): the recent path of every trajectory, for drawing."""
        return self.paths.transpose(1, 0, 2) * self.scale


@dataclass(frozen=True, slots=True)
class Recognition:
    """What the cook was doing. With a look-ahead it comes that much later than its `Sensing`."""

    time_ns: int
    status: Status
    moving: bool
    label: str | None
    posterior: Floats | None
    """In the order of the model's classes; None, like `label`, when `unavailable`."""


Result = Sensing | Recognition
