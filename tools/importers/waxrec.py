"""Logs of the WAX3's own receiver program: `ACCEL,time,device,index,x,y,z`, with no header."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from worktop.models.errors import WorktopError
from worktop.models.inputs import NS_PER_S, Samples
from worktop.service.tables import MAX_TITLE_LINES, Row, Source, read_lines, split_line
from worktop.tools.importers.readings import Readings, awake_rate_hz

_TAG = re.compile(r'\s*"?ACCEL"?\s*([,;\t])', re.IGNORECASE)
_SAMPLE_END = re.compile(r'(?:[,;\t ][" ]*[-−+]?\d[\d.]*"?){5}[,;\s]*$')
"""Five numbers: a device, an index, x, y and z."""
_COLUMNS = {"time": 1, "device": 2, "index": 3, "x": 4, "y": 5, "z": 6}
_RETRY_NS = 3 * NS_PER_S
"""A wake can reuse an index too, but only after 4 s of stillness."""
_MAX_STEP_BACK_NS = 10 * NS_PER_S
_MIN_SPACING = 0.8


class Log(NamedTuple):
    devices: list[Samples]
    start: datetime | None = None
    """If the log has dates, that of its first line, from which the times count."""


def is_waxrec(path: Path) -> bool:
    return any(map(_TAG.match, itertools.islice(_lines(path), MAX_TITLE_LINES)))


def read_waxrec(path: Path) -> Log:
    """Each sample once, in order. Dates have no time zone, so they become seconds from the first."""
    readings = Readings(path)
    start: datetime | None = None
    heard: dict[tuple[str, str], tuple[int, int]] = {}
    latest_ns: int | None = None
    for row in _rows(path):
        if ":" in row.cell("time"):
            date = _date(row)
            start = start or date
            time_ns = to_ns(date - start)
        elif row.cell("time"):
            time_ns = row.time_ns("time")
        else:
            raise row.error("there is no time; log again without -t:none")
        if latest_ns is not None and time_ns < latest_ns - _MAX_STEP_BACK_NS:
            raise row.error(f"the time steps back by {(latest_ns - time_ns) / NS_PER_S:.0f} s; split the log")
        latest_ns = time_ns

        sample, value = (row.cell("device"), row.cell("index")), hash(tuple(map(row.cell, "xyz")))
        before_ns, value_before = heard.get(sample, (time_ns, None))
        if value != value_before or abs(time_ns - before_ns) > _RETRY_NS:
            heard[sample] = time_ns, value
            readings.add(row, time_ns)
    return Log([_without_overlaps(device) for device in readings.by_device()], start)


def to_ns(span: timedelta) -> int:
    return span // timedelta(microseconds=1) * 1000


def _lines(path: Path) -> Iterator[str]:
    """With full-width letters and digits, and no-break spaces, as their plain forms."""
    return (unicodedata.normalize("NFKC", line) for line in read_lines(path))


def _rows(path: Path) -> Iterator[Row]:
    source = None
    for number, line in enumerate(_lines(path), 1):
        if not (tag := _TAG.match(line)):
            if _SAMPLE_END.search(line[-200:]):
                raise WorktopError(
                    f"{path}, line {number}: a sample's line must begin with ACCEL and a separator"
                )
            continue  # the receiver's own text
        source = source or Source(path, _COLUMNS, tag[1])
        cells = split_line(line.rstrip("\n" + tag[1]), tag[1])
        if len(cells) == 8 and ":" in cells[2]:
            del cells[2]  # -t:both gives seconds and then the date
        row = Row(source, number, cells)
        if not line.endswith("\n") and (len(cells) < 7 or cells[6] == "-"):
            return  # waxrec was stopped in the middle of its last line
        if len(cells) != 7:
            raise row.error(f"{len(cells)} cells where ACCEL,time,device,index,x,y,z has 7")
        yield row


def _date(row: Row) -> datetime:
    try:
        return datetime.fromisoformat(row.cell("time").replace("/", "-")).replace(tzinfo=None)
    except ValueError as error:
        raise row.error(f"the time {row.cell('time')[:40]!r} is not like 2013-05-01 12:00:00.244") from error


def _without_overlaps(device: Samples) -> Samples:
    """waxrec stamps a packet from its arrival, so a late one overlaps the next: move it earlier."""
    if (np.diff(device.times_ns) > 0).all():
        return device
    spacing_ns = round(_MIN_SPACING * NS_PER_S / max(awake_rate_hz([device]) or 0, 12.5))
    ramp_ns = spacing_ns * np.arange(len(device.times_ns))
    earliest_ns = np.minimum.accumulate((device.times_ns - ramp_ns)[::-1])[::-1]
    return replace(device, times_ns=earliest_ns + ramp_ns)
