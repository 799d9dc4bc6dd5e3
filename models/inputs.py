"""What goes into the pipeline. Time comes from these stamps and from nowhere else."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from worktop.models.arrays import Floats, Ints, Picture

NS_PER_S = 1_000_000_000


def nanoseconds(seconds: float) -> int:
    return round(seconds * NS_PER_S)


@dataclass(frozen=True, slots=True)
class Frame:
    time_ns: int
    picture: Picture
    """(height, width) grey, or (height, width, 3) blue, green, red."""
    depth_mm: NDArray[np.uint16] | None = None
    """(height, width), registered to the picture; 0 is no reading."""

    def grey(self) -> Picture:
        import cv2  # slow to import, and only those who have pictures need it

        is_grey = self.picture.ndim == 2
        return self.picture if is_grey else np.asarray(cv2.cvtColor(self.picture, cv2.COLOR_BGR2GRAY))


@dataclass(frozen=True, slots=True)
class Samples:
    """Readings of one utensil's accelerometer, oldest first."""

    utensil: str
    times_ns: Ints
    xyz_g: Floats
    """(samples, 3) proper acceleration."""


@dataclass(frozen=True, slots=True)
class Beat:
    """Carries time forward through silence."""

    time_ns: int
    receiver: bool
    """True if it also vouches that the accelerometers' receiver is listening."""


Input = Frame | Samples | Beat
