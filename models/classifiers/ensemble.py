"""The default classifier: networks and boosted trees on `history`, and an SVM on all other features."""

from collections.abc import Sequence

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers.boosting import checked_trees, train_trees, trees_posterior
from worktop.models.classifiers.classifier import (
    Block,
    Classifier,
    Lesson,
    expect,
    inner_folds,
    nested,
    under,
)
from worktop.models.classifiers.network import (
    checked_network,
    network_posterior,
    refine_network,
    train_network,
)
from worktop.models.classifiers.svm import Svm
from worktop.models.features.history import COLUMNS, HISTORY
from worktop.models.settings.learning import ClassifierSettings

_NETWORKS = 2
_WINDOWS_A_STEP, _MIN_STEPS, _MAX_STEPS = 20, 100, 4000
_WINDOWS_A_TREE, _MIN_TREES, _MAX_TREES = 80, 40, 800
_WINDOWS_A_REFINING_STEP = 120
_REHEARSAL_EFFORT = 0.2
_BLEND = np.array([0.6, 0.4])  # networks and trees
_SVM_SHARES = np.linspace(0.2, 0.8, 7)


class Ensemble(Classifier):
    """A weighted mean of the posteriors of networks, trees and SVM; `blend` holds the three weights."""

    def __init__(self, settings: ClassifierSettings, blocks: Sequence[Block], classes: int) -> None:
        super().__init__(settings, blocks, classes)
        self._history = next(block.columns for block in blocks if block.feature == HISTORY)
        self._width = self._history.stop - self._history.start
        others = []
        for block in blocks:
            start, stop = block.columns.start, block.columns.stop
            if block.feature != HISTORY:
                shift = self._width * (start > self._history.start)
                others.append(block._replace(columns=slice(start - shift, stop - shift)))
        self._svm = Svm(settings, others, classes) if others else None

    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        arrays = self._learned(self._lesson(vectors, truth, groups, np.arange(len(truth))), _NETWORKS, 1)
        share = 0.0
        if self._svm:
            self._svm = Svm(self.settings, self._svm.blocks, self.classes)
            lesson = self._others(vectors), truth, groups
            arrays |= nested("svm", self._svm.fit(*lesson).arrays)
            theirs, ours = self._svm.held_out_posteriors(*lesson), self._rehearsed(vectors, truth, groups)
            mixtures = [share * theirs + (1 - share) * ours for share in _SVM_SHARES]
            best = np.argmax([np.log(each[np.arange(len(truth)), truth] + 1e-3).sum() for each in mixtures])
            share, self.held_out = _SVM_SHARES[best], mixtures[best]
        return arrays | {"blend": np.append((1 - share) * _BLEND, share).astype(np.float32)}

    def prepare(self) -> None:
        expect(self.arrays, blend=(3,))
        if self.arrays["blend"].min() < 0:
            raise ValueError("its blend is not one of probabilities")
        self._learners = self._checked(self.arrays, _NETWORKS)
        if self._svm:
            self._svm = Svm(self.settings, self._svm.blocks, self.classes).load(under("svm", self.arrays))

    def posterior(self, vectors: Floats) -> Floats:
        blend = self.arrays["blend"]
        networks, trees = self._opinions(*self._learners, vectors)
        fused = self._svm.posterior(self._others(vectors)) if self._svm else 0
        return np.asarray((blend[0] * networks + blend[1] * trees + blend[2] * fused) / blend.sum(), float)

    def refined(self, own: Lesson, varied: Lesson | None) -> "Ensemble":
        """One for a single cook: these networks after more training on them, and an SVM of their own."""
        lesson = varied or own._replace(vectors=own.vectors[:, self._history])
        histories = lesson.vectors.astype(np.float32).reshape(len(lesson.truth), -1, COLUMNS)
        steps = max(len(histories) // _WINDOWS_A_REFINING_STEP, _MIN_STEPS)
        random, share = np.random.default_rng(0), self.arrays["blend"][2]
        arrays = nested("trees", under("trees", self.arrays)) | {
            "blend": np.array([1 - share, 0, share], "f")
        }
        for number, network in enumerate(self._learners[0]):
            arrays |= nested(
                f"network{number}", refine_network(network, histories, lesson.truth, steps, random)
            )
        if self._svm:
            svm = Svm(self.settings, self._svm.blocks, self.classes)
            arrays |= nested("svm", svm.learn(self._others(own.vectors), own.truth, own.groups))
        return Ensemble(self.settings, self.blocks, self.classes).load(arrays)

    def weights(self) -> dict[str, float]:
        share = float(self.arrays["blend"][2])
        return {HISTORY: 1 - share, "svm": share} if self._svm else {}

    def held_out_posteriors(self, vectors: Floats, truth: Ints, groups: Ints) -> Floats:
        return self._rehearsed(vectors, truth, groups) if self.held_out is None else self.held_out

    def _rehearsed(self, vectors: Floats, truth: Ints, groups: Ints) -> Floats:
        """Held-out posteriors from history alone, by quicker and slightly weaker learners than those kept."""
        posteriors = np.zeros((len(truth), self.classes), np.float32)
        for train, test in inner_folds(groups):
            arrays = self._learned(self._lesson(vectors, truth, groups, train), 1, _REHEARSAL_EFFORT)
            posteriors[test] = np.mean(self._opinions(*self._checked(arrays, 1), vectors[test]), axis=0)
        return posteriors

    def _lesson(self, vectors: Floats, truth: Ints, groups: Ints, rows: Ints) -> Lesson:
        """These windows' histories, or if there are variations, those of the same groups."""
        if self.varied is None:
            return Lesson(vectors[rows, self._history], truth[rows], groups[rows])
        chosen = np.isin(self.varied.groups, groups[rows])
        return Lesson(self.varied.vectors[chosen], self.varied.truth[chosen], self.varied.groups[chosen])

    def _learned(self, lesson: Lesson, networks: int, effort: float) -> Arrays:
        vectors, random = lesson.vectors.astype(np.float32), np.random.default_rng(0)
        steps = int(np.clip(effort * len(vectors) / _WINDOWS_A_STEP, _MIN_STEPS, _MAX_STEPS))
        count = int(np.clip(effort * len(vectors) / _WINDOWS_A_TREE, _MIN_TREES, _MAX_TREES))
        arrays = nested("trees", train_trees(vectors, lesson.truth, self.classes, count, random))
        histories = vectors.reshape(len(vectors), -1, COLUMNS)
        for number in range(networks):
            arrays |= nested(
                f"network{number}", train_network(histories, lesson.truth, self.classes, steps, random)
            )
        return arrays

    def _checked(self, arrays: Arrays, networks: int) -> tuple[list[Arrays], Arrays]:
        shape = self._width // COLUMNS, COLUMNS, self.classes
        return (
            [checked_network(under(f"network{number}", arrays), *shape) for number in range(networks)],
            checked_trees(under("trees", arrays), self._width, self.classes),
        )

    def _opinions(self, networks: list[Arrays], trees: Arrays, vectors: Floats) -> tuple[Floats, Floats]:
        history = np.ascontiguousarray(vectors[:, self._history], np.float32)
        each = [
            network_posterior(network, history.reshape(len(history), -1, COLUMNS)) for network in networks
        ]
        return np.asarray(sum(each)) / len(each), trees_posterior(trees, history)

    def _others(self, vectors: Floats) -> Floats:
        return np.hstack((vectors[:, : self._history.start], vectors[:, self._history.stop :]))
