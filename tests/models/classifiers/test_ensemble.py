import numpy as np
import pytest

from worktop.models.classifiers import new_classifier
from worktop.models.classifiers.boosting import checked_trees, train_trees, trees_posterior
from worktop.models.classifiers.classifier import Block, Lesson
from worktop.models.classifiers.network import checked_network, gradients, network_posterior, train_network
from worktop.models.classifiers.svm import Svm
from worktop.models.features.history import COLUMNS
from worktop.models.settings.learning import ClassifierSettings

BLOCKS = [Block("video", False, slice(0, 3)), Block("history", False, slice(3, 3 + COLUMNS))]


def windows(seed, telling):
    """Only the `telling` columns depend on the class."""
    random = np.random.default_rng(seed)
    truth, vectors = random.integers(3, size=300), random.normal(size=(300, 3 + COLUMNS)).astype("f")
    vectors[:, telling] += 4 * np.eye(3, dtype="f")[truth].repeat((telling.stop - telling.start) // 3, axis=1)
    return Lesson(vectors, truth, np.arange(300) % 3)


def made(blocks=BLOCKS):
    return new_classifier(ClassifierSettings(), blocks, 4)


def test_the_networks_gradients_are_the_slopes_of_its_loss():
    random = np.random.default_rng(0)
    histories, truth = random.normal(size=(20, 2, 5)).astype("f"), np.arange(20) % 3
    network = checked_network(train_network(histories, truth, 3, 3, random), 2, 5, 3)
    network = {name: array.astype(float) for name, array in network.items()}
    slopes = gradients(network, histories, np.eye(3)[truth], [np.ones(1)] * 4)
    assert set(slopes) == set(network) - {"mean", "scale"}
    for name, slope in slopes.items():
        step = 1e-7 * random.normal(size=slope.shape)
        up, down = (
            -np.log(
                network_posterior(network | {name: network[name] + s}, histories)[range(20), truth]
            ).mean()
            for s in (step, -step)
        )
        assert (up - down) / 2 == pytest.approx((slope * step).sum(), rel=1e-3)


def test_trees_learn_the_true_probabilities_of_an_interaction():
    random = np.random.default_rng(0)
    vectors = random.choice([-1, 1], (4000, 4)).astype("f")
    chances = np.where(vectors[:, 0] * vectors[:, 1] > 0, 0.9, 0.2)
    truth = (random.random(4000) < chances).astype(int)
    trees = checked_trees(train_trees(vectors, truth, 2, 100, random), 4, 2)
    assert np.abs(trees_posterior(trees, vectors)[:, 1] - chances).mean() < 0.04


@pytest.mark.parametrize(("telling", "share"), [(slice(0, 3), 0.8), (slice(3, 33), 0.2)])
def test_the_blend_leans_to_the_side_that_knows(telling, share):
    ensemble = made().fit(*windows(0, telling))
    assert ensemble.weights()["svm"] == pytest.approx(share)
    vectors, truth, _ = windows(1, telling)
    posteriors = made().load(ensemble.arrays).posterior(vectors)
    np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-5)
    assert (posteriors.argmax(axis=1) == truth).mean() > 0.9
    assert posteriors[:, 3].max() < 0.05


def test_held_out_windows_are_not_taught_through_their_variations():
    """The labels are random, so only a leak could score well."""
    vectors, truth, groups = (column[:90] for column in windows(0, slice(0, 3)))
    ensemble = made([Block("history", False, slice(0, COLUMNS))])
    ensemble.varied = Lesson(*(column.repeat(8, axis=0) for column in (vectors[:, 3:], truth, groups)))
    ensemble.fit(vectors[:, 3:], truth, groups).assess(vectors[:, 3:], truth, groups, np.ones(4))
    assert (ensemble.posterior(vectors[:, 3:]).argmax(axis=1) == truth).mean() > 0.95
    assert ensemble.confusion.trace() / 90 < 0.5

    for name, damage in {
        "trees/columns": lambda array: array + COLUMNS,
        "trees/leaves": lambda array: array[:, :5],
        "network1/weights2": lambda array: array[1:],
        "blend": np.negative,
    }.items():
        with pytest.raises(ValueError):
            made(ensemble.blocks).load(ensemble.arrays | {name: damage(ensemble.arrays[name])})


def test_without_history_it_is_the_svm():
    assert isinstance(made(BLOCKS[:1]), Svm)
