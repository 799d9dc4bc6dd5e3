"""What comes out of the pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass

from worktop.models.arrays import Bools, Floats
from worktop.models.inputs import Value, Values
from worktop.models.observation import Status, StreamState


@dataclass(frozen=True, slots=True)
class Sensing:
    """What the sensors showed at one moment. Arrays follow the rig's order of utensils."""

    time_ns: int
    status: Status
    states: Mapping[str, StreamState]
    """By the name of the stream, like the next four."""
    last_heard_ns: Mapping[str, int]
    batteries: Mapping[str, float]
    rates_hz: Mapping[str, float]
    """As measured, for the motion streams that have sent enough."""
    values: Mapping[str, Mapping[str, Value]]
    """The latest value of each channel."""
    changes: tuple[Values, ...]
    """The values that came since the moment before."""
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
    camera_turned: bool = False
    """Whether its view is unlike the model's, or the one that it had before."""
    sees_work: bool = False
    """Whether the camera sees movement. `moving` is also true for a plug's changing power."""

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


PipelineResult = Sensing | Recognition
