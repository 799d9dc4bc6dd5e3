"""Multiple kernel learning on the product's features, trained, stored and served like any classifier."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers.classifier import Block, Classifier, expect, inner_folds
from worktop.models.classifiers.kernels import FeatureKernel
from worktop.models.classifiers.mkl.boosted import Boosted
from worktop.models.classifiers.mkl.fixed import Fixed
from worktop.models.classifiers.mkl.kernels import Channel, KernelBank
from worktop.models.classifiers.mkl.method import BY_KERNEL, Method, Problem
from worktop.models.classifiers.mkl.simple import Simple
from worktop.models.errors import WorktopError

MAX_GRAM_BYTES = 4 * 2**30


class KernelClassifier(Classifier):
    @property
    @abstractmethod
    def method(self) -> Method: ...

    def kernels(self, block: Block) -> Sequence[str]:
        mkl = self.settings.mkl
        return list(dict.fromkeys(mkl.histogram_kernels if block.is_histogram else mkl.other_kernels))

    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        channels = self._channels()
        if 4 * len(channels) * len(vectors) ** 2 > MAX_GRAM_BYTES:
            raise WorktopError(
                f"{len(channels)} kernels on {len(vectors)} windows need over {MAX_GRAM_BYTES >> 30} GB; "
                "lower classifier.samples, or use fewer features or kernels"
            )
        bank = KernelBank.learn(channels, vectors, FeatureKernel.learn(self.blocks, vectors, {})["scales"])
        grams = KernelBank(channels, bank, vectors).grams(vectors)
        problem = Problem(grams, np.arange(len(truth)), truth, self.classes)
        arrays, self.held_out = self.method.fit(problem, inner_folds(groups))
        arrays["vectors"] = vectors[arrays.pop("support")].astype(np.float16)
        return self._without_idle_features(arrays | bank)

    def prepare(self) -> None:
        arrays, channels = self.arrays, self._channels()
        expect(arrays, centres=(self.blocks[-1].columns.stop,), calibration=(self.classes + 2,))
        expect(arrays, weights=(len(channels),))
        if arrays["weights"].min() < 0 or not arrays["weights"].any():
            raise ValueError("its kernels have no weights")
        self.method.check(arrays, len(channels), len(arrays["vectors"]), self.classes)
        self._bank = KernelBank(channels, arrays, arrays["vectors"])

    def posterior(self, vectors: Floats) -> Floats:
        return self.method.posterior(self.arrays, lambda number: self._bank.gram(number, vectors))

    def weights(self) -> dict[str, float]:
        """By `feature/kernel`; they sum to 1."""
        names = (f"{block.feature}/{kernel}" for block in self.blocks for kernel in self.kernels(block))
        return dict(zip(names, self.arrays["weights"].tolist(), strict=True))

    def _channels(self) -> list[Channel]:
        return [Channel(kernel, block.columns) for block in self.blocks for kernel in self.kernels(block)]

    def _without_idle_features(self, arrays: Arrays) -> Arrays:
        """Narrows `blocks` too, so that a feature with no weight is never computed again."""
        owners = np.array([number for number, block in enumerate(self.blocks) for _ in self.kernels(block)])
        used = np.unique(owners[arrays["weights"] > 0])
        kept = [self.blocks[number] for number in used]
        for name in {"gammas", *BY_KERNEL} & set(arrays):
            arrays[name] = arrays[name][np.isin(owners, used)]
        for name in ("centres", "scales", "vectors"):
            arrays[name] = np.concatenate([arrays[name][..., block.columns] for block in kept], axis=-1)
        ends = np.cumsum([0, *(block.columns.stop - block.columns.start for block in kept)]).tolist()
        self.blocks = tuple(block._replace(columns=slice(*ends[n : n + 2])) for n, block in enumerate(kept))
        return arrays


class SimpleMkl(KernelClassifier):
    @property
    def method(self) -> Method:
        return Simple(self.settings.cost, self.settings.mkl.gap)


class BoostedMkl(KernelClassifier):
    @property
    def method(self) -> Method:
        mkl = self.settings.mkl
        return Boosted(self.settings.cost, mkl.trials, mkl.draw_share, mkl.seed)


class MultiChannel(KernelClassifier):
    """One kernel for each feature. Those of the form exp(−D) are multiplied, and the others summed."""

    @property
    def method(self) -> Method:
        summed = self.settings.mkl.channel_kernel.startswith(("h-int", "polynomial"))
        return Fixed(self.settings.cost, product=not summed)

    def kernels(self, block: Block) -> Sequence[str]:
        return [self.settings.mkl.channel_kernel if block.is_histogram else "gaussian"]

    def weights(self) -> dict[str, float]:
        return {}
