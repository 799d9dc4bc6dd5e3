"""The feature `history`: readings go into a memory, which is described at each moment."""

import numpy as np

from worktop.models.accelerometers import Readings
from worktop.models.arrays import Floats, Ints
from worktop.models.features.feature import Feature
from worktop.models.features.history.columns import COLUMNS, describe
from worktop.models.features.history.memory import blank_memory, remember
from worktop.models.moment import Moment
from worktop.models.rig import Sensors
from worktop.models.settings import Settings

HISTORY = "history"


class History(Feature):
    needs = Sensors.ACCELEROMETERS

    def __init__(self, settings: Settings, utensils: int, codebook: Floats | None = None) -> None:
        super().__init__(settings, utensils, codebook)
        self.memory = blank_memory(utensils)

    @property
    def size(self) -> int:
        return COLUMNS * self.utensils

    def update(self, moment: Moment) -> None:
        if len(moment.readings.utensils):
            remember(*self.memory, *moment.readings)

    def vector(self, end_ns: int) -> Floats:
        return describe(*self.memory, end_ns).ravel()

    def replay(self, readings: Readings, ends_ns: Ints) -> Floats:
        """The vector at each of the sorted ends, without the moments between. Readings are sorted too."""
        vectors = np.empty((len(ends_ns), self.size), np.float32)
        (utensils, times_ns, xyz_g), start = readings, 0
        for row, stop in enumerate(np.searchsorted(times_ns, ends_ns, "right")):
            remember(*self.memory, utensils[start:stop], times_ns[start:stop], xyz_g[start:stop])
            vectors[row], start = self.vector(ends_ns[row]), stop
        return vectors
