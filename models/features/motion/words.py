"""What the three motion features share: a bag of one describer's words (Özkan et al., II.D)."""

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.features.bag_of_words import BagOfWords
from worktop.models.moment import Moment
from worktop.models.rig import Sensors

_WEIGHT = 20.0  # these descriptors are few beside tracklets, and the resting bin would drown them
_SOFTNESS = 0.3


class MotionWords(BagOfWords):
    """A window holds fewer descriptors than there are words, so each is shared among the words nearly as
    close as its nearest: in proportion to exp(−d² / 0.3 d²ₘᵢₙ). The paper gives it all to the nearest.
    """

    needs = Sensors.CAMERA

    def descriptors(self, moment: Moment) -> Floats:
        (name,) = self.describers
        return moment.seen[name].astype(np.float32)

    def counts(self, moment: Moment) -> Floats:
        descriptors = self.descriptors(moment)
        distances = np.square(descriptors).sum(axis=1, keepdims=True) / 2 + self._half_squares
        distances = (distances - descriptors @ self._columns).clip(1e-6)
        shares = np.exp((1 - distances / distances.min(axis=1, keepdims=True)) / _SOFTNESS, dtype=float)
        return np.asarray(_WEIGHT * (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0, keepdims=True))
