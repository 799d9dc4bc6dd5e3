"""ELAN's tab-delimited export, with a row for each annotation or a column for each tier."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.models.labels import Interval
from worktop.service.recordings.header import MAX_LABELS
from worktop.service.recordings.labels import checked_labels
from worktop.service.tables import Row, Source, Spellings, read_lines, split_line

# ELAN writes each time in every format that was ticked. The clearest comes first.
_CLOCK = re.compile(r"(\d{1,2}):(\d\d):(\d\d)[.,](\d{1,3})")
_SECONDS = re.compile(r"()()(\d{1,6})[.,](\d{1,3})")
_MILLISECONDS = re.compile(r"\d{1,9}")
_TIME_HEADING = re.compile(r"(begin time|end time|duration)\b", re.IGNORECASE)
_FILE_HEADINGS = ("file", "file path")
_MIXED_TIMES = (
    "its times are not written like those above, so seconds and milliseconds cannot be told apart; "
    "use ELAN's own file, not a copy that a spreadsheet saved"
)

_Parts = tuple[list[str], list[tuple[str, str]]]
"""A line's times, and each of its tiers with a label."""


def read_elan(path: Path, tier: str | None, offset_ns: int) -> list[Interval] | None:
    """The annotations of one tier, `offset_ns` later. None if the file is no ELAN export."""
    tiers: dict[str, list[tuple[Row, int, int]]] = defaultdict(list)
    spellings = Spellings()
    separator = next((s for s in "\t;," if next(_annotations(path, s), None)), "\t")
    for name, row, start_ms, end_ms in _annotations(path, separator):
        tiers[spellings.add(name)].append((row, start_ms * 10**6 + offset_ns, end_ms * 10**6 + offset_ns))
        if row.line > 10 * MAX_LABELS:
            raise row.error("the file is too long; export one tier")
    if not tiers:
        return None
    chosen = [name for name in tiers if tier is None or name == spellings.add(tier)]
    if len(chosen) != 1:
        names = ", ".join(repr(spellings.usual(name)) for name in tiers)
        raise WorktopError(f"{path} has the tiers {names}; choose one with --tier")
    return checked_labels(path, tiers[chosen[0]])


def _annotations(path: Path, separator: str) -> Iterator[tuple[str, Row, int, int]]:
    source = Source(path, {"label": 0}, separator)
    headings: list[str] = []
    damaged: Row | None = None  # a fault only if the file proves to be ELAN's
    decimals: int | None = None  # how many times of a row are written as seconds
    for number, line in enumerate(read_lines(path), 1):
        cells = [cell.strip() for cell in split_line(line.rstrip().rstrip(separator), separator)]
        if len(cells) < 2 or cells[0].startswith("#"):
            continue
        if _TIME_HEADING.match(cells[0]):
            headings = cells
            continue
        row = Row(source, number, cells)
        times, values = _by_heading(headings, cells) if headings else _by_place(cells)
        span = _span_ms(times)
        if span is None and decimals is None:
            is_title = len(cells) < 3 or not any(_span_ms([cell, cell]) for cell in cells)
            damaged = damaged if is_title else damaged or row
            continue
        if span is None or damaged:
            raise (damaged or row).error("expected a tier, begin and end times, and a label")
        before, decimals = decimals, sum(bool(_SECONDS.fullmatch(cell)) for cell in times)
        if before not in (None, decimals):
            raise row.error(_MIXED_TIMES)
        for tier, label in values:
            yield tier, Row(source, number, [label]), *span


def _by_heading(headings: Sequence[str], cells: Sequence[str]) -> _Parts:
    named = list(zip(headings, cells, strict=False))
    times = [
        f"{cell}.0" if cell.isdecimal() and "ss.msec" in heading.casefold() else cell  # from a spreadsheet
        for heading, cell in named
        if _TIME_HEADING.match(heading)
    ]
    return times, [(h, c) for h, c in named[len(times) :] if c and h.casefold() not in _FILE_HEADINGS]


def _by_place(cells: Sequence[str]) -> _Parts:
    tier, *others = cells[0], *(cell for cell in cells[1:] if not cell.endswith(".eaf"))
    span = _span_ms(others[:-1])
    if span is None or _span_ms([tier, tier]):
        return [], []
    if _span_ms([others[-1]] * 2) == (span[1] - span[0],) * 2:  # a duration: the annotation was left empty
        return others, [(tier, "")]
    return others[:-1], [(tier, others[-1])]


def _span_ms(cells: Sequence[str]) -> tuple[int, int] | None:
    for pattern in (_CLOCK, _SECONDS):
        found = [match.groups() for cell in cells if (match := pattern.fullmatch(cell))]
        if len(found) >= 2:
            start, end, *_ = (
                (int(h or 0) * 3600 + int(m or 0) * 60 + int(s)) * 1000 + int(fraction.ljust(3, "0"))
                for h, m, s, fraction in found
            )
            return start, end
    numbers = [int(cell) for cell in cells if _MILLISECONDS.fullmatch(cell)]  # a participant may be one too
    if len(numbers) >= 3 and numbers[-3] + numbers[-1] == numbers[-2]:
        numbers.pop()
    return (numbers[-2], numbers[-1]) if len(numbers) >= 2 else None
