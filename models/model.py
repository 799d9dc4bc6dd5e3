"""A trained model, and the check that it suits a kitchen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from worktop.models.arrays import Floats
from worktop.models.classifiers import new_classifier
from worktop.models.classifiers.classifier import Block, Classifier
from worktop.models.errors import WorktopError
from worktop.models.features import feature_type, sensors_needed
from worktop.models.habits import Habits
from worktop.models.rig import Positive, Rig, Sensors, Table
from worktop.models.settings import Settings

_RATE_TOLERANCE = 2.5


AdaptationMethod = Literal["combination", "joint-svm", "weighted-knn"]
Grouping = Literal["subjects", "recordings", "blocks of time"]


class Adapted(Table):
    """How a model was adapted to one cook."""

    method: AdaptationMethod
    weight: float
    recordings: int


class Provenance(Table):
    """What a model was trained on."""

    recordings: int
    simulated: bool
    sample_rate_hz: Positive | None
    signed: bool | None
    held_out: Grouping | None = None
    """What was held out to count the heads' confusion matrices."""
    adapted: Adapted | None = None

    def unlike(self, rig: Rig) -> str | None:
        """How the rig's accelerometer data differs from ours, if that matters."""
        ours, theirs = self.sample_rate_hz, rig.sample_rate_hz
        if ours and theirs and max(ours / theirs, theirs / ours) > _RATE_TOLERANCE:
            return f"accelerometers at {ours:.3g} Hz, not {theirs:.3g} Hz"
        if {self.signed, rig.signed} == {True, False}:
            kinds = ("absolute values of acceleration", "signed acceleration")
            return f"{kinds[bool(self.signed)]}, not {kinds[bool(rig.signed)]}"
        return None


@dataclass(frozen=True)
class Head:
    """A classifier of some of the model's features."""

    features: tuple[str, ...]
    classifier: Classifier

    @property
    def needs(self) -> Sensors:
        return sensors_needed(self.features)


@dataclass(frozen=True)
class Model:
    settings: Settings
    utensils: tuple[str, ...]
    classes: tuple[str, ...]
    provenance: Provenance
    codebooks: Mapping[str, Floats]
    heads: tuple[Head, ...]
    """The first whose sensors work is used: the full one, then a fallback for each sensor alone."""
    prior: Floats
    """Multiplies each posterior, to turn the class shares of the training sample into the kitchen's."""
    habits: Habits

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for head in self.heads for name in head.features))

    def heads_for(self, rig: Rig) -> tuple[Head, ...]:
        """The heads that this rig can feed. Raises `WorktopError` if the model was made for another."""
        heads = tuple(head for head in self.heads if head.needs in rig.sensors)
        if not heads:
            raise WorktopError(f"the model needs {self.heads[0].needs}, but this input has {rig.sensors}")
        if self.provenance.simulated and not rig.simulated:
            raise WorktopError("the model was trained on simulation; train one on recordings of real sensors")
        if Sensors.ACCELEROMETERS in heads[0].needs:
            missing = set(self.utensils) - set(rig.utensils)
            if missing and (rig.lists_all or set(rig.utensils) - set(self.utensils)):
                raise WorktopError(
                    f"the model was made for the utensils {', '.join(self.utensils)}, "
                    f"but this input has {', '.join(rig.utensils)}"
                )
            if difference := self.provenance.unlike(rig):
                raise WorktopError(f"the model was trained on {difference}; train one on input like this")
        return heads


def new_head(settings: Settings, features: Sequence[str], utensils: int, classes: int) -> Head:
    """A head whose classifier has yet to be fitted or loaded."""
    blocks, start = [], 0
    for name in features:
        feature = feature_type(name)(settings, utensils)
        blocks.append(Block(name, feature.is_histogram, slice(start, start := start + feature.size)))
    return Head(tuple(features), new_classifier(settings.classifier, blocks, classes))
