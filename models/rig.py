"""The sensors of one kitchen, as the pipeline needs to know them."""

import math
from enum import Flag
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MAX_UTENSILS = 64
MAX_CLASSES = 64
MAX_FRAME_SIDE_PX = 4096
MAX_FRAME_RATE_HZ = 120
MAX_SAMPLE_RATE_HZ = 400

Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f]+$")]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]


class Sensors(Flag):
    NONE = 0
    CAMERA = 1
    ACCELEROMETERS = 2
    BOTH = 3

    @classmethod
    def of(cls, *, camera: bool, accelerometers: bool) -> "Sensors":
        return cls(camera + 2 * accelerometers)

    def __str__(self) -> str:
        return ("no sensors", "a camera", "accelerometers", "a camera and accelerometers")[self.value]


class Table(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Lens(Table):
    """Pinhole intrinsics for frames `width_px` wide; they are scaled for other sizes."""

    width_px: int = Field(default=640, gt=0)
    focal_px: tuple[Positive, Positive] = (525.0, 525.0)
    centre_px: tuple[float, float] | None = None
    """The principal point; the middle of the frame if absent."""
    distortion: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)
    """k1, k2, p1, p2, k3, in OpenCV's order."""


class Camera(Table):
    depth_m: float = Field(default=0.9, gt=0, le=20)
    """Distance to the work surface."""
    up: tuple[float, float, float] = (0.0, 0.0, -1.0)
    """Unit vector against gravity, in camera axes: x right, y down, z forward."""
    lens: Lens = Lens()
    region: tuple[Share, Share, Share, Share] = (0.0, 0.0, 1.0, 1.0)
    """Where utensils may be: left, top, right and bottom, as shares of the frame."""

    @field_validator("up")
    @classmethod
    def _is_unit_length(cls, up: tuple[float, float, float]) -> tuple[float, float, float]:
        if abs(math.hypot(*up) - 1) > 0.05:
            raise ValueError("must be a unit vector, such as [0, 0, -1]")
        return up

    @model_validator(mode="after")
    def _region_has_area(self) -> Self:
        left, top, right, bottom = self.region
        if left >= right or top >= bottom:
            raise ValueError("region must be [left, top, right, bottom] with left < right and top < bottom")
        return self


class Rig(Table):
    """What a live kitchen or a recording offers. A sensor that is absent here is never a fault."""

    camera: Camera | None = None
    utensils: tuple[Name, ...] = Field(default=(), max_length=MAX_UTENSILS)
    """Empty if there are no accelerometers."""
    lists_all: bool = False
    """False if `utensils` are only those that happened to wake, as in an imported recording."""
    sample_rate_hz: Positive | None = None
    """The accelerometers' rate while awake, if known."""
    signed: bool | None = None
    """False if samples are the absolute value of each axis; None if there are too few to tell."""
    simulated: bool = False
    wait_s: float = Field(default=0.2, ge=0, le=2)
    """How long a moment waits for radio packets before it is joined."""

    @property
    def sensors(self) -> Sensors:
        return Sensors.of(camera=self.camera is not None, accelerometers=bool(self.utensils))
