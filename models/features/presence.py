"""The thesis's two baseline features: which utensils are in use (4.5.3), and where they are (4.5.4)."""

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.features.feature import Snapshot
from worktop.models.rig import Sensors


class ObjectUse(Snapshot):
    needs = Sensors.ACCELEROMETERS

    @property
    def size(self) -> int:
        return self.utensils

    def vector(self, end_ns: int) -> Floats:
        return self.latest.in_use.astype(np.float32)


class DeviceLocations(Snapshot):
    """An unknown location is the frame's top left corner."""

    needs = Sensors.BOTH

    @property
    def size(self) -> int:
        return 2 * self.utensils

    def vector(self, end_ns: int) -> Floats:
        return np.nan_to_num(self.latest.references[:, -1]).ravel()
