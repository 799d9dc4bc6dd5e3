"""Accelerometer readings from a file, and the checks that every format shares."""

import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from worktop.models.arrays import Ints
from worktop.models.errors import WorktopError
from worktop.models.inputs import NS_PER_S, Samples
from worktop.models.rig import MAX_SAMPLE_RATE_HZ, MAX_UTENSILS
from worktop.service.bus.payloads import MAX_ACCELERATION_G
from worktop.service.tables import Row, Spellings, read_table

MAX_SPAN_NS = 48 * 3600 * NS_PER_S
MAX_SAMPLES = 20_000_000
COLUMNS = ("time_s", "device", "x", "y", "z")

_ALIASES = {"time": "time_s", "utensil": "device", "x_g": "x", "y_g": "y", "z_g": "z"}
_SAMPLES_TO_JUDGE_SIGN = 1000
_INTERVALS_TO_JUDGE_UNIT = 10


class Readings:
    """Gathers rows that have the columns `device`, `x`, `y` and `z`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._devices: dict[str, tuple[array[int], array[float]]] = {}
        self._spellings = Spellings()
        self._count = 0
        self._earliest = (2**63, 0)  # time and line
        self._latest = (-(2**63), 0)

    def add(self, row: Row, time_ns: int) -> None:
        device = self._spellings.add(row.text("device"))
        xyz_g = [row.number(axis) for axis in "xyz"]
        if max(map(abs, xyz_g)) > MAX_ACCELERATION_G:
            raise row.error(f"{max(xyz_g, key=abs):g} is no acceleration in g")
        if device not in self._devices:
            if len(self._devices) == MAX_UTENSILS:
                raise row.error(f"{device!r} is one device more than the limit of {MAX_UTENSILS}")
            self._devices[device] = array("q"), array("f")
        self._count += 1
        if self._count > MAX_SAMPLES:
            raise row.error(f"the limit is {MAX_SAMPLES:,} samples; split the file")
        self._check_span(row, time_ns)
        times_ns, values = self._devices[device]
        times_ns.append(time_ns)
        values.extend(xyz_g)

    def by_device(self) -> list[Samples]:
        """Each device's samples, in the order of the file."""
        if not self._devices:
            raise WorktopError(f"{self._path}: there are no samples in it")
        return [
            Samples(self._spellings.usual(device), np.asarray(times_ns), np.asarray(values).reshape(-1, 3))
            for device, (times_ns, values) in self._devices.items()
        ]

    def _check_span(self, row: Row, time_ns: int) -> None:
        self._earliest = min(self._earliest, (time_ns, row.line))
        self._latest = max(self._latest, (time_ns, row.line))
        if (span_ns := self._latest[0] - self._earliest[0]) > MAX_SPAN_NS:
            other_line = min(self._earliest[1], self._latest[1])
            raise row.error(
                f"its time is {span_ns / NS_PER_S / 3600:,.0f} hours from that of line {other_line}, and a "
                "recording may last 48; is one of them wrong, or are the times in milliseconds?"
            )


def read_accel_csv(path: Path) -> list[Samples]:
    """`time_s,device,x,y,z`, in any order of rows."""
    readings = Readings(path)
    for row in read_table(path, COLUMNS, _ALIASES):
        readings.add(row, row.time_ns("time_s"))
    return [_in_order(path, samples) for samples in readings.by_device()]


def _in_order(path: Path, samples: Samples) -> Samples:
    order = np.argsort(samples.times_ns, kind="stable")
    times_ns, xyz_g = samples.times_ns[order], samples.xyz_g[order]
    same_time = np.diff(times_ns) == 0
    repeated = same_time & (np.diff(xyz_g, axis=0) == 0).all(axis=1)
    if (same_time & ~repeated).sum() > max(_INTERVALS_TO_JUDGE_UNIT, len(times_ns) / 4):
        raise WorktopError(
            f"{path}: many samples of {samples.utensil!r} share a time, first at "
            f"{times_ns[same_time.argmax()] / NS_PER_S} s; were the times rounded when the file was saved?"
        )
    keep = np.append(True, ~repeated)
    return Samples(samples.utensil, times_ns[keep], xyz_g[keep])


def named(path: Path, devices: Sequence[Samples], names: Mapping[str, str]) -> list[Samples]:
    """Device ids become utensils' names. One that `names` lacks stays as it is."""
    ids = (re.sub(r"^(\d+)\.0$", r"\1", device.utensil) for device in devices)  # as a spreadsheet saves them
    renamed = [replace(device, utensil=names.get(id_, id_)) for device, id_ in zip(devices, ids, strict=True)]
    if len({device.utensil for device in renamed}) < len(renamed):
        raise WorktopError(f"{path}: two of its devices would get the same utensil's name")
    return renamed


def check_units(path: Path, devices: Sequence[Samples]) -> None:
    """Refuse what is plainly not g and seconds, or is too fast."""
    typical_g = np.median(np.linalg.norm(np.concatenate([d.xyz_g for d in devices]), axis=1))
    if typical_g > 5:
        fix = "they look like m/s², so divide by 9.81" if typical_g < 20 else "convert them"
        raise WorktopError(f"{path}: x, y and z must be in g, but their norm is about {typical_g:.3g}; {fix}")
    rate_hz = awake_rate_hz(devices)
    if rate_hz and rate_hz <= 0.5 and sum(len(d.times_ns) - 1 for d in devices) >= _INTERVALS_TO_JUDGE_UNIT:
        raise WorktopError(
            f"{path}: samples are {1 / rate_hz:.4g} s apart; the times look like milliseconds, not seconds"
        )
    for device in devices:
        # A second's worth of samples, with room for a fast crystal and for jitter.
        count = int(MAX_SAMPLE_RATE_HZ * 1.1)
        crowded = device.times_ns[count:] - device.times_ns[:-count] < NS_PER_S
        if crowded.any() or (awake_rate_hz([device]) or 0) > count:
            raise WorktopError(
                f"{path}: from {device.times_ns[crowded.argmax() if crowded.any() else 0] / NS_PER_S} s, "
                f"{device.utensil!r} is sampled faster than the limit of {MAX_SAMPLE_RATE_HZ} Hz"
            )


def awake_rate_hz(devices: Sequence[Samples]) -> float | None:
    rate_hz = usual_rate_hz([device.times_ns for device in devices])
    return rate_hz and float(f"{rate_hz:.3g}")


def usual_rate_hz(series_ns: Sequence[Ints]) -> float | None:
    """The median leaves out gaps; the mean of the steps near it undoes the rounding of stamps."""
    steps_ns = np.concatenate([np.empty(0), *map(np.diff, series_ns)])
    steps_ns = steps_ns[steps_ns > 0]
    if not len(steps_ns):
        return None
    usual_ns = np.quantile(steps_ns, 0.5, method="lower")
    return float(NS_PER_S / steps_ns[np.abs(steps_ns - usual_ns) <= 0.6 * usual_ns].mean())


def is_signed(devices: Sequence[Samples]) -> bool | None:
    if any((device.xyz_g < 0).any() for device in devices):
        return True
    return False if sum(len(device.times_ns) for device in devices) >= _SAMPLES_TO_JUDGE_SIGN else None
