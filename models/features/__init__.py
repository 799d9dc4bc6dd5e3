"""Features of a sliding window (thesis chapter 4)."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from worktop.models.features import motion
from worktop.models.features.feature import DescriberType, Feature
from worktop.models.features.history import HISTORY, History
from worktop.models.features.presence import DeviceLocations, ObjectUse
from worktop.models.features.statistics import AccelerometerStatistics, ReferenceTrackletStatistics
from worktop.models.features.tracklets import AbsoluteTracklets, Retlets
from worktop.models.rig import Sensors
from worktop.models.settings import named

FEATURES: dict[str, type[Feature]] = {
    "accel-stats": AccelerometerStatistics,
    "object-use": ObjectUse,
    HISTORY: History,
    "device-locations": DeviceLocations,
    "reference-tracklets": ReferenceTrackletStatistics,
    "absolute-tracklets": AbsoluteTracklets,
    "retlets": Retlets,
    **motion.FEATURES,
}


def best_for(sensors: Sensors) -> tuple[str, ...]:
    """Those of these that the sensors support are used unless others are named."""
    if sensors == Sensors.ACCELEROMETERS:
        return (HISTORY,)  # `accel-stats` adds to the video's features, but nothing to this
    return (HISTORY, "accel-stats", "reference-tracklets", "absolute-tracklets", "retlets")


def feature_type(name: str) -> type[Feature]:
    return named("feature", name, FEATURES)


def supported(names: Iterable[str], sensors: Sensors) -> tuple[str, ...]:
    return tuple(name for name in names if feature_type(name).needs in sensors)


def sensors_needed(names: Iterable[str]) -> Sensors:
    return reduce(or_, (feature_type(name).needs for name in names), Sensors.NONE)


def describers_for(names: Iterable[str]) -> dict[str, DescriberType]:
    return {key: make for name in names for key, make in feature_type(name).describers.items()}
