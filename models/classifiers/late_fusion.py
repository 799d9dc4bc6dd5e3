"""A classifier for each feature, and a rule that joins their posteriors (thesis 4.6.2, Fusion Methods)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints
from worktop.models.classifiers.classifier import Block, Classifier, expect, nested, normalized, under
from worktop.models.classifiers.forest import Forest
from worktop.models.settings.learning import ClassifierSettings

_FLOOR = 1e-3  # under the product rule, no one feature may veto a class


class LateFusion(Classifier):
    def __init__(
        self, settings: ClassifierSettings, blocks: Sequence[Block], classes: int, member: type[Classifier]
    ) -> None:
        super().__init__(settings, blocks, classes)
        self._member = member

    def grid(self) -> dict[str, tuple[Any, ...]]:
        return self._new_members()[0].grid()

    def shares(self, truth: Ints) -> Floats:
        last = self._new_arbiter() if self.settings.fusion == "forest" else self._new_members()[0]
        return last.shares(truth)

    def learn(self, vectors: Floats, truth: Ints, groups: Ints) -> Arrays:
        members = self._new_members()
        arrays: Arrays = {
            "shares": normalized(members[0].shares(truth) * (np.isin(range(self.classes), truth)))
        }
        for block, member in zip(self.blocks, members, strict=True):
            arrays |= nested(block.feature, member.fit(vectors[:, block.columns], truth, groups).arrays)
        if self.settings.fusion == "forest":
            # On their own training windows the members would look surer than they are.
            opinions = [
                member.held_out_posteriors(vectors[:, block.columns], truth, groups)
                for block, member in zip(self.blocks, members, strict=True)
            ]
            arrays |= nested("arbiter", self._new_arbiter().learn(np.hstack(opinions), truth, groups))
        return arrays

    def prepare(self) -> None:
        expect(self.arrays, shares=(self.classes,))
        self._members = [m.load(under(m.blocks[0].feature, self.arrays)) for m in self._new_members()]
        if self.settings.fusion == "forest":
            self._arbiter = self._new_arbiter().load(under("arbiter", self.arrays))

    def posterior(self, vectors: Floats) -> Floats:
        pairs = zip(self.blocks, self._members, strict=True)
        opinions = [member.posterior(vectors[:, block.columns]) for block, member in pairs]
        if self.settings.fusion == "forest":
            return self._arbiter.posterior(np.hstack(opinions, dtype=np.float32))
        if self.settings.fusion == "sum":
            return np.asarray(np.mean(opinions, axis=0))
        # Each member's posterior holds the class shares, which must count only once (Kittler et al., 1998).
        shares = self.arrays["shares"]
        return normalized(shares * np.prod(np.maximum(opinions, _FLOOR) / np.maximum(shares, 1e-9), axis=0))

    def weights(self) -> dict[str, float]:
        return self._arbiter.weights() if self.settings.fusion == "forest" else {}

    def _new_members(self) -> list[Classifier]:
        alone = (b._replace(columns=slice(0, b.columns.stop - b.columns.start)) for b in self.blocks)
        return [self._member(self.settings, [block], self.classes) for block in alone]

    def _new_arbiter(self) -> Forest:
        blocks = [
            Block(block.feature, False, slice(number * self.classes, (number + 1) * self.classes))
            for number, block in enumerate(self.blocks)
        ]
        return Forest(self.settings, blocks, self.classes)
