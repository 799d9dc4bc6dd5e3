"""What a classifier is. To add one, subclass `Classifier` and list it in `CLASSIFIERS`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.settings.learning import ClassifierSettings

_INNER_FOLDS = 3


class Block(NamedTuple):
    """The columns of a window's vector that one feature fills."""

    feature: str
    is_histogram: bool
    columns: slice


class Lesson(NamedTuple):
    vectors: Floats
    truth: Ints
    groups: Ints


class Classifier(ABC):
    """Learns posteriors over `classes` classes, of which some may have no training windows."""

    def __init__(self, settings: ClassifierSettings, blocks: Sequence[Block], classes: int) -> None:
        self.settings = settings
        self.blocks = tuple(blocks)
        self.classes = classes
        self.arrays: Arrays = {}
        """All that was learned: what a model file stores."""
        self.masses: Floats | None = None
        """How much each training window counts, if not all alike. `Svm` and `Knn` heed it."""
        self.varied: Lesson | None = None
        """Other histories that the training windows might have had. `Ensemble` heeds it."""
        self.held_out: Floats | None = None
        """Each training window's posterior from a fold that never saw its group; zeros if there is none.
        `learn` sets it if it has them anyway, and so spares `assess` its own folds.
        """
        self._offered = self.blocks

    def fit(self, vectors: Floats, truth: Ints, groups: Ints) -> Self:
        """Windows of one group overlap or share a cook, so they must not test each other."""
        self.held_out = None
        return self.load(self.learn(vectors, truth, groups))

    def load(self, arrays: Arrays) -> Self:
        self.arrays = arrays
        if "confusion" in arrays:
            expect(arrays, confusion=(self.classes, self.classes))
            if arrays["confusion"].dtype != np.int64 or arrays["confusion"].min() < 0:
                raise ValueError("its confusion matrix is not one of counts")
        self.prepare()
        return self

    @abstractmethod
    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        """May narrow `blocks` to the features that proved useful, laid end to end; only those are served."""

    @abstractmethod
    def prepare(self) -> None:
        """Get ready to serve `arrays`. They may be a stranger's: raise ValueError if they do not fit."""

    @abstractmethod
    def posterior(self, vectors: Floats) -> Floats:
        """(windows, classes) for (windows, columns), at the class `shares` of the training windows."""

    def weights(self) -> dict[str, float]:
        """What it learned of the worth of each feature and kernel, if it learns that."""
        return {}

    def grid(self) -> dict[str, tuple[Any, ...]]:
        """Values that training should choose among on inner folds, by dotted key of the settings."""
        return {}

    def shares(self, truth: Ints) -> Floats:
        """How common its posteriors take each class to be, up to scale, after learning from this truth."""
        return np.bincount(truth, minlength=self.classes).astype(float)

    @property
    def confusion(self) -> Ints | None:
        """Held-out windows by true class (rows) and likeliest class (columns), if it was assessed."""
        return self.arrays.get("confusion")

    def assess(self, vectors: Floats, truth: Ints, groups: Ints, prior: Floats) -> None:
        """After `fit` on the same windows, add `confusion` to the arrays. `prior` multiplies posteriors."""
        posteriors = self.held_out_posteriors(vectors, truth, groups)
        cells = (truth * self.classes + (posteriors * prior).argmax(axis=1))[posteriors.any(axis=1)]
        self.arrays["confusion"] = np.bincount(cells, minlength=self.classes**2).reshape(self.classes, -1)

    def held_out_posteriors(self, vectors: Floats, truth: Ints, groups: Ints) -> Floats:
        if self.held_out is None:
            self.held_out = np.zeros((len(truth), self.classes), np.float32)
            for train, test in inner_folds(groups):
                self.held_out[test] = self.rehearse(vectors, truth, groups, train, test)
        return self.held_out

    def rehearse(self, vectors: Floats, truth: Ints, groups: Ints, train: Ints, test: Ints) -> Floats:
        """Posteriors of the `test` windows, from a copy that learns from the `train` ones."""
        twin = copy.copy(self)
        twin.blocks, twin.masses = self._offered, None if self.masses is None else self.masses[train]
        twin.fit(vectors[train], truth[train], groups[train])
        columns = {block.feature: block.columns for block in self._offered}
        return twin.posterior(np.hstack([vectors[test, columns[block.feature]] for block in twin.blocks]))


def inner_folds(groups: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Training and held-out windows, split by group; none if there is only one."""
    from sklearn.model_selection import GroupKFold  # serving never loads scikit-learn

    count = min(_INNER_FOLDS, len(np.unique(groups)))
    if count > 1:
        yield from GroupKFold(count).split(groups, groups=groups)


def expect(arrays: Arrays, **shapes: tuple[int, ...]) -> None:
    """Compiled loops do not check bounds, so stored arrays are checked before they reach one."""
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {arrays[name].shape}, not {shape}")


def expect_indices(arrays: Arrays, **limits: int) -> None:
    for name, limit in limits.items():
        array = arrays[name]
        if array.dtype != np.int64 or array.ndim != 1 or array.min() < 0 or array.max() >= limit:
            raise ValueError(f"{name} are not numbers below {limit}")


def nested(name: str, arrays: Arrays) -> Arrays:
    """A part's arrays, named so that `under` finds them among those of the whole."""
    return {f"{name}/{key}": array for key, array in arrays.items()}


def under(name: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(f"{name}/"): a for key, a in arrays.items() if key.startswith(f"{name}/")}


def normalized(odds: Floats) -> Floats:
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def softmax(scores: Floats) -> Floats:
    return normalized(np.exp(scores - scores.max(axis=-1, keepdims=True)))
