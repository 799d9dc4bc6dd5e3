"""What every feature must do, so that a new one is checked by being listed."""

import numpy as np
import pytest

from tests.support.pictures import inputs, wander
from worktop.models.features import FEATURES, describers_for
from worktop.models.features.bag_of_words import BagOfWords
from worktop.models.pipeline.perception import Perception
from worktop.models.rig import Camera, Rig
from worktop.models.settings import Settings


@pytest.fixture(scope="module")
def moments():
    path, rig = wander((300, 240), seed=1), Rig(camera=Camera(), utensils=("knife", "unused"))
    perception = Perception(rig, Settings(), describers_for(FEATURES))
    return [moment for moment, _ in perception.run(inputs(2.5, [path], {"knife": path}))]


@pytest.mark.parametrize("name", FEATURES)
def test_vectors_are_finite_of_the_stated_size_and_the_same_however_often_asked(name, moments):
    blank = FEATURES[name](Settings(), 2)
    codebook = None
    if isinstance(blank, BagOfWords):
        descriptors = np.concatenate([blank.descriptors(moment) for moment in moments])
        codebook = np.resize(descriptors, (blank.words, blank.descriptor_size))
    often, once = (FEATURES[name](Settings(), 2, codebook) for _ in range(2))
    vectors = []
    for moment in moments:
        often.update(moment)
        once.update(moment)
        vectors.append(np.array(often.vector(moment.time_ns)))
    assert np.shape(vectors) == (len(moments), blank.size)
    assert np.isfinite(vectors).all()
    assert np.ptp(vectors, axis=0).any(), "it must respond to a moving utensil"
    assert once.vector(moments[-1].time_ns) == pytest.approx(vectors[-1], abs=1e-5)
    assert not blank.is_histogram or np.min(vectors) >= 0
