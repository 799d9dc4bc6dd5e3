"""What a feature is. To add one, subclass `Feature` and list it in `FEATURES`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Protocol

from worktop.models.arrays import Floats
from worktop.models.moment import Moment
from worktop.models.rig import Sensors
from worktop.models.settings import Settings
from worktop.models.tracking.view import View


class Describer(Protocol):
    """Looks at each frame as it arrives. What it finds reaches features as `Moment.seen[name]`."""

    def describe(self, view: View) -> Floats: ...


DescriberType = Callable[[Settings, tuple[float, float]], Describer]
"""Takes the settings and the frame's size in reference pixels."""


class Feature(ABC):
    """Is shown every moment in order, and sums up the recent ones as a vector of `size`."""

    needs: ClassVar[Sensors]
    """A feature that needs both sensors is given the utensils' locations."""
    is_histogram: ClassVar[bool] = False
    describers: ClassVar[Mapping[str, DescriberType]] = {}

    def __init__(self, settings: Settings, utensils: int, codebook: Floats | None = None) -> None:
        self.settings = settings
        self.utensils = utensils
        self.codebook = codebook

    @property
    def look_ahead_s(self) -> float:
        """How far past the moment described this feature is fed."""
        return self.settings.features.look_ahead_s

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def update(self, moment: Moment) -> None: ...

    @abstractmethod
    def vector(self, end_ns: int) -> Floats:
        """For the window that ends then. No later moment has been shown, and no earlier end will be."""


class Snapshot(Feature):
    """A feature of the latest moment alone."""

    latest: Moment

    @property
    def look_ahead_s(self) -> float:
        return 0

    def update(self, moment: Moment) -> None:
        self.latest = moment
