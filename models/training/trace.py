"""A recording's moments on disk. Perception is the costly half, so every fold and pass shares one run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, get_args

import numpy as np
import safetensors.numpy

from worktop.models.accelerometers import Readings
from worktop.models.arrays import Arrays, Ints
from worktop.models.features import describers_for, feature_type
from worktop.models.moment import Moment
from worktop.models.pipeline.perception import Perception
from worktop.models.results import SensorState
from worktop.models.rig import Sensors
from worktop.models.settings import Settings
from worktop.models.training.cache import cached, code_digest
from worktop.models.training.example import Example

_CHUNK_MOMENTS = 256
_SOURCES = ("accelerometers", "tracking", "localization", "pipeline", "features/motion", "training/trace")
_STATES: tuple[SensorState, ...] = get_args(SensorState)


@dataclass(frozen=True)
class Trace:
    example: Example
    path: Path
    times_ns: Ints
    working: Ints
    """Each moment's `Sensors`, as a number."""

    def usable(self, needs: Sensors) -> np.ndarray:
        return np.asarray(self.working & needs.value == needs.value)

    def readings(self, utensils: Sequence[str]) -> Readings:
        """All of these utensils', numbered as they are and in order of time."""
        parts = [[chunk[f"readings/{name}"] for name in Readings._fields] for chunk in _chunks(self.path)]
        readings = Readings(*map(np.concatenate, zip(*parts, strict=True)))
        places = np.array([utensils.index(name) for name in self.example.rig.utensils])
        renumbered = readings._replace(utensils=places[readings.utensils])
        return renumbered.where(np.argsort(readings.times_ns, kind="stable"))

    def moments(self) -> Iterator[Moment]:
        return chain.from_iterable(map(_unpacked, _chunks(self.path)))


def trace_of(example: Example, settings: Settings, features: Sequence[str], cache: Path) -> Trace:
    """The moments with all that these features need."""
    describers = describers_for(features)
    locate = any(feature_type(name).needs == Sensors.BOTH for name in features)

    def write(file: BinaryIO) -> None:
        perception = Perception(example.rig, settings, describers, locate=locate)
        moments = (moment for moment, _ in perception.run(example.inputs()))
        while chunk := list(islice(moments, _CHUNK_MOMENTS)):
            content = safetensors.numpy.save(_packed(chunk, describers))
            file.write(len(content).to_bytes(8, "little") + content)

    perceiving = settings.model_dump(exclude={"profile", "features", "classifier", "decision"})
    path = cached(
        cache,
        (example.fingerprint(), code_digest(*_SOURCES), example.rig, perceiving, sorted(describers), locate),
        write,
    )
    columns = [np.empty((0, 5), np.int64), *(chunk["scalars"].copy() for chunk in _chunks(path))]
    times_ns, working = np.concatenate(columns).T[:2].copy()
    return Trace(example, path, times_ns, working)


def _chunks(path: Path) -> Iterator[Arrays]:
    with path.open("rb") as file:
        while size := int.from_bytes(file.read(8), "little"):
            yield safetensors.numpy.load(file.read(size))


def _packed(moments: list[Moment], describers: Iterable[str]) -> Arrays:
    state = _STATES.index
    arrays: Arrays = {
        "scalars": np.array(
            [(m.time_ns, m.working.value, state(m.camera), state(m.receiver), m.moving) for m in moments]
        ),
        "in_use": np.array([moment.in_use for moment in moments]),
        "references": np.array([moment.references for moment in moments]),
        "confidence": np.array([moment.confidence for moment in moments]),
    }
    ragged = {f"readings/{name}": [getattr(m.readings, name) for m in moments] for name in Readings._fields}
    for name in describers:
        if some := [moment.seen[name] for moment in moments if moment.seen]:
            ragged[f"seen/{name}"] = [moment.seen.get(name, some[0][:0]) for moment in moments]
    for name, parts in ragged.items():
        arrays[name] = np.concatenate(parts)
        arrays[f"ends/{name}"] = np.cumsum([len(part) for part in parts])
    return arrays


def _unpacked(arrays: Arrays) -> Iterator[Moment]:
    def parts(name: str) -> list[np.ndarray]:
        ends = arrays[f"ends/{name}"].tolist()
        return [arrays[name][start:end] for start, end in zip([0, *ends], ends, strict=False)]

    readings = list(map(Readings, *(parts(f"readings/{name}") for name in Readings._fields)))
    seen = {name.removeprefix("seen/"): parts(name) for name in arrays if name.startswith("seen/")}
    for row, (time_ns, _, camera, receiver, moving) in enumerate(arrays["scalars"].tolist()):
        yield Moment(
            time_ns,
            _STATES[camera],
            _STATES[receiver],
            bool(moving),
            readings[row],
            arrays["in_use"][row],
            arrays["references"][row],
            arrays["confidence"][row],
            {name: found[row] for name, found in seen.items()} if _STATES[camera] == "ok" else {},
        )
