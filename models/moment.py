"""Everything that the sensors showed at one tick, before any model looks at it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from worktop.models.accelerometers import Readings
from worktop.models.arrays import Bools, Floats, Ints
from worktop.models.results import SensorState
from worktop.models.rig import Sensors


@dataclass(slots=True)
class Moment:
    """Positions are in pixels of a frame 640 wide."""

    time_ns: int
    camera: SensorState
    receiver: SensorState
    moving: bool
    readings: Readings
    """The samples that the moment before did not have."""
    in_use: Bools
    references: Floats
    """(utensils, points, 2): each utensil's recent path, ending at its location; NaN if unknown."""
    confidence: Floats
    seen: Mapping[str, Floats]
    """What each describer found in this frame, such as the tracklets that end here."""

    @property
    def working(self) -> Sensors:
        return Sensors.of(camera=self.camera == "ok", accelerometers=self.receiver == "ok")

    def reordered(self, places: Ints, count: int) -> "Moment":
        """For another list of `count` utensils, in which ours are at `places`, or -1 if not there."""

        def moved(values: np.ndarray, absent: float) -> np.ndarray:
            result = np.full((count + 1, *values.shape[1:]), absent, values.dtype)
            result[places] = values
            return result[:count]

        readings = self.readings._replace(utensils=places[self.readings.utensils])
        return replace(
            self,
            readings=readings.where(readings.utensils >= 0),
            in_use=moved(self.in_use, False),
            references=moved(self.references, np.nan),
            confidence=moved(self.confidence, 0),
        )
