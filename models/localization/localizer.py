"""What a localizer is."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from worktop.models.accelerometers import Readings
from worktop.models.arrays import Bools, Floats
from worktop.models.localization.hypotheses import Hypotheses
from worktop.models.settings import Settings


class Located(NamedTuple):
    references: Floats
    """(utensils, points, 2): each utensil's recent path, ending at its location; NaN if unknown."""
    confidence: Floats


class Localizer(ABC):
    camera_offset_s: float | None = None
    """How much later the camera stamps a movement than the accelerometers do, if it has found that out."""

    @abstractmethod
    def __init__(self, settings: Settings, utensils: int, lift_m_s2: Floats) -> None: ...

    @abstractmethod
    def hear(self, readings: Readings) -> None:
        """The samples up to the next moment, whether or not it has a frame."""

    @abstractmethod
    def locate(self, hypotheses: Hypotheses) -> Located: ...

    @abstractmethod
    def similarity(self) -> Floats:
        """(utensils, tracks) from 0 to 1, for the frame just located."""

    @abstractmethod
    def forget(self, utensils: Bools) -> None:
        """These moved unseen, so they are no longer where they were."""
