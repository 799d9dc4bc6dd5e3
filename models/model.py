"""A trained model, and the check that it suits a kitchen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from worktop.models.arrays import Arrays, Floats
from worktop.models.classifiers import classifier_name, new_classifier
from worktop.models.classifiers.base import Block, Classifier
from worktop.models.decoder import SequencePriors
from worktop.models.errors import WorktopError
from worktop.models.features import feature_type, sensors_needed
from worktop.models.features.feature import Feature
from worktop.models.novelty import Novelty
from worktop.models.rig import (
    IMAGES,
    Kinds,
    Positive,
    Rig,
    Stream,
    Table,
    in_words,
    unlike_rates,
    utensils_among,
)
from worktop.models.settings import Settings

MAX_TEMPERATURE = 1.3
AdaptationMethod = Literal["combination", "joint-svm", "weighted-knn"]
Grouping = Literal["subjects", "recordings", "blocks of time"]


class Adapted(Table):
    """How a model was adapted to one cook."""

    method: AdaptationMethod
    weight: float
    recordings: int


class SelfTraining(Table):
    """What a model learned from time that had no labels."""

    recordings: int
    """How many of those with no labels were read."""
    meals: int
    """The sessions that were like labelled ones, and were given pseudo-labels."""
    seconds: int
    """The length of those meals."""
    other_sessions: int
    """Those that were left out as unlike any labelled one."""
    recipe_steps: tuple[str, ...] = ()
    """The classes whose utensils a recipe named."""


class Labelled(Table):
    """How much of one class was labelled."""

    bouts: int
    seconds: float


class Provenance(Table):
    """What a model was trained on."""

    recordings: int
    simulated: bool
    sample_rate_hz: Positive | None
    signed: bool | None
    held_out: Grouping | None = None
    """What was held out to count the heads' confusion matrices."""
    adapted: Adapted | None = None
    digests: tuple[str, ...] = ()
    """Of the sensor data of each recording that it learned from; see `PerceptionCache.digest`."""
    labelled: dict[str, Labelled] = {}
    """By the name of each activity."""
    unlabelled_recordings: int = 0
    """How many were given, besides `recordings`."""
    self_training: SelfTraining | None = None

    def unlike(self, rig: Rig) -> str | None:
        """How the rig's accelerometer data differs from ours, if that matters."""
        ours, theirs = self.sample_rate_hz, rig.sample_rate_hz
        if unlike_rates(ours, theirs):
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
    def needs(self) -> Kinds:
        """The kinds of stream that must work for it to be used."""
        return sensors_needed(self.features)


@dataclass(frozen=True)
class Model:
    """All that training learned, and the settings that it was learned with."""

    settings: Settings
    streams: tuple[Stream, ...]
    """Those that its features are laid out for."""
    classes: tuple[str, ...]
    provenance: Provenance
    codebooks: Mapping[str, Floats]
    heads: tuple[Head, ...]
    """The first whose sensors work is used: the full one, then fallbacks for fewer kinds of stream."""
    prior: Floats
    """Multiplies each posterior, to turn the class shares of the training sample into the kitchen's."""
    sequence_priors: SequencePriors
    novelty: Novelty | None = None
    """Absent if `decision.open_set` is off, and from models of format 1."""
    temperature: float = 1
    """Softens what a head of `history` alone publishes. The others are calibrated on inner folds."""

    @property
    def utensils(self) -> tuple[str, ...]:
        """The names of its motion streams."""
        return utensils_among(self.streams)

    @property
    def features(self) -> tuple[str, ...]:
        """The names of all features that any head uses."""
        return tuple(dict.fromkeys(name for head in self.heads for name in head.features))

    def new_features(self) -> dict[str, Feature]:
        """A blank instance of each of its features, by name."""
        return {name: feature_type(name)(self.settings, self.streams) for name in self.features}

    def with_detectors(self, *sets: Arrays) -> Model:
        """A copy with these sets of novelty detectors after its own. Empty ones are left out."""
        kept = [*(self.novelty.sets if self.novelty else ()), *filter(None, sets)]
        return replace(self, novelty=Novelty(kept, self.new_features()) if kept else None)

    @property
    def method(self) -> Settings:
        """Its settings, with the name of the classifier that its first head really has."""
        return self.settings.with_classifier(
            name=classifier_name(self.settings.classifier, self.heads[0].features)
        )

    def ignores(self, rigs: Iterable[Rig]) -> tuple[str, ...]:
        """The names of the rigs' streams of motion or values that it does not know."""
        offered = {stream.name for rig in rigs for stream in rig.streams if stream.kind != "images"}
        return tuple(sorted(offered - {stream.name for stream in self.streams}))

    def heads_for(self, rig: Rig) -> tuple[Head, ...]:
        """The heads that this rig can feed. Raises `WorktopError` if the model was made for another."""
        heads = tuple(head for head in self.heads if head.needs <= rig.sensors)
        if not heads:
            raise WorktopError(
                f"the model needs {in_words(self.heads[0].needs)}, but this input has {in_words(rig.sensors)}"
            )
        if self.provenance.simulated and not rig.simulated:
            raise WorktopError("the model was trained on simulation; train one on recordings of real sensors")
        for kind in heads[0].needs - IMAGES:
            ours, theirs = (
                {s.name: s for s in streams if s.kind == kind} for streams in (self.streams, rig.streams)
            )
            # An imported file lists only the sensors that spoke.
            if not ours.keys() & theirs.keys() or (rig.lists_all and ours.keys() - theirs.keys()):
                raise WorktopError(
                    f"the model was made for the {'utensils' if kind == 'motion' else 'streams'} "
                    f"{', '.join(ours)}, but this input has {', '.join(theirs)}"
                )
            if bare := [n for n in ours if n in theirs and ours[n].gyroscope and not theirs[n].gyroscope]:
                raise WorktopError(f"the model uses the gyroscope of {bare[0]}, but this input has none")
        if "motion" in heads[0].needs and (difference := self.provenance.unlike(rig)):
            raise WorktopError(f"the model was trained on {difference}; train one on input like this")
        return heads


def new_head(settings: Settings, features: Sequence[str], streams: Sequence[Stream], classes: int) -> Head:
    """A head whose classifier has yet to be fitted or loaded."""
    blocks, start = [], 0
    for name in features:
        feature = feature_type(name)(settings, streams)
        blocks.append(
            Block(
                name,
                feature.is_histogram,
                slice(start, start := start + feature.size),
                feature.parts,
                feature.sharpness,
            )
        )
    return Head(tuple(features), new_classifier(settings.classifier, blocks, classes))
