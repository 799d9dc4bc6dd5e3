"""What a classifier is. To add one, subclass `Classifier` and list it in `CLASSIFIERS`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.settings.learning import ClassifierSettings

_INNER_FOLDS = 3


class Block(NamedTuple):
    """The columns of a window's vector that one feature fills."""

    feature: str
    is_histogram: bool
    columns: slice


class Classifier(ABC):
    """Learns posteriors over `classes` classes, of which some may have no training windows."""

    def __init__(self, settings: ClassifierSettings, blocks: Sequence[Block], classes: int) -> None:
        self.settings = settings
        self.blocks = tuple(blocks)
        self.classes = classes
        self.arrays: Arrays = {}
        """All that was learned: what a model file stores."""

    def fit(self, vectors: Floats, truth: Ints, groups: Ints) -> Self:
        """Windows of one group overlap or share a cook, so they must not test each other."""
        return self.load(self.learn(vectors, truth, groups))

    def load(self, arrays: Arrays) -> Self:
        self.arrays = arrays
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
        """(windows, classes) for (windows, columns), at the class shares of the training windows."""

    def weights(self) -> dict[str, float]:
        """What it learned of the worth of each feature and kernel, if it learns that."""
        return {}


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
