"""Moves samples onto the video's clock, from moments that were marked on both (thesis 6.2.2)."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from worktop.models.errors import WorktopError
from worktop.models.inputs import NS_PER_S, Samples
from worktop.service.tables import MAX_SECONDS
from worktop.tools.importers.waxrec import to_ns

_MAX_DRIFT = 0.1
_DAY_NS = 86_400 * NS_PER_S
_HOUR_NS = 3600 * NS_PER_S


class Mark(NamedTuple):
    accel_ns: int
    video_ns: int


def parse_mark(text: str, log_start: datetime | None) -> Mark:
    """`VIDEO=ACCEL`: seconds on each clock, or on the right a time of day from a log that has dates."""
    try:
        video, accel = (side.strip() for side in text.split("="))
        if ":" not in accel or not log_start:
            return Mark(_seconds_ns(accel), _seconds_ns(video))
        moment = datetime.combine(log_start.date(), time.fromisoformat(accel.split()[-1]), None)
        after_midnight_too_ns = (to_ns(moment - log_start) + _HOUR_NS) % _DAY_NS - _HOUR_NS
        return Mark(after_midnight_too_ns, _seconds_ns(video))
    except ValueError as error:
        example = "12.4=14:03:27.120" if log_start else "12.4=307.12"
        raise WorktopError(f"--sync {text!r}: write the video's time = the samples', as {example}") from error


def _seconds_ns(text: str) -> int:
    if not abs(float(text)) <= MAX_SECONDS:
        raise ValueError(text)
    return round(Decimal(text).scaleb(9))


def synchronize(devices: Sequence[Samples], marks: Sequence[Mark], source: str) -> list[Samples]:
    """The offset is linear between two marks and constant outside them. `source` names them in errors."""
    if len(marks) > 2:
        raise WorktopError(f"{source}: give one mark or two, not {len(marks)}")
    first, last = min(marks), max(marks)
    accel_span_ns, video_span_ns = last.accel_ns - first.accel_ns, last.video_ns - first.video_ns
    drift_ns = video_span_ns - accel_span_ns
    if abs(drift_ns) > _MAX_DRIFT * accel_span_ns:
        raise WorktopError(
            f"{source}: the marks are {video_span_ns / NS_PER_S:.3f} s apart in the video but "
            f"{accel_span_ns / NS_PER_S:.3f} s apart in the samples; no clock drifts so much"
        )
    moved = []
    for device in devices:
        since_ns = device.times_ns - first.accel_ns
        drifted_ns = np.rint(np.interp(since_ns, [0, accel_span_ns], [0, drift_ns])).astype(np.int64)
        moved.append(replace(device, times_ns=first.video_ns + since_ns + drifted_ns))
    return moved
