"""Object-generic relational histograms (thesis 4.3)."""

from abc import abstractmethod

import numpy as np

from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.features.bag_of_words import BagOfWords
from worktop.models.moment import Moment
from worktop.models.rig import Sensors


class RelationalHistograms(BagOfWords):
    """For each utensil, a histogram of how the tracklets near it relate to it: eq. 4.2.

    A utensil whose location is unknown adds nothing to its histogram.
    """

    needs = Sensors.BOTH

    @property
    @abstractmethod
    def sigma_px(self) -> float: ...

    @abstractmethod
    def relations(self, moment: Moment, references: Floats) -> Floats:
        """(references, tracklets, descriptor_size): R of each reference with each tracklet."""

    @property
    def histograms(self) -> int:
        return self.utensils

    def descriptors(self, moment: Moment) -> Floats:
        return self.relations(moment, moment.references[_located(moment)]).reshape(-1, self.descriptor_size)

    def counts(self, moment: Moment) -> Floats:
        located = _located(moment)
        references = moment.references[located]
        words = self.quantize(self.relations(moment, references))
        counts = np.zeros((self.utensils, self.words))
        counts[located] = _weighted(words, self.words, moment.seen["tracklets"], references, self.sigma_px)
        return counts


def _located(moment: Moment) -> Ints:
    return np.flatnonzero(np.isfinite(moment.references[:, -1, 0]))


@compiled
def _weighted(words: Ints, size: int, tracklets: Floats, references: Floats, sigma_px: float) -> Floats:
    """Counts of the (references, tracklets) words, weighted by eq. 4.3 and 4.6."""
    counts = np.zeros((len(references), size))
    points = tracklets.shape[1]
    for reference in range(len(references)):
        for tracklet in range(len(tracklets)):
            distance = np.float32(0)
            for point in range(points):
                x = tracklets[tracklet, point, 0] - references[reference, point, 0]
                y = tracklets[tracklet, point, 1] - references[reference, point, 1]
                distance += np.sqrt(x * x + y * y)
            counts[reference, words[reference, tracklet]] += np.exp(
                -0.5 * (distance / points / sigma_px) ** 2
            )
    return counts
