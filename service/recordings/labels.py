"""Label files: `start_s,end_s,label`."""

from collections.abc import Iterable
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.models.labels import NULL, UNREVIEWED, Interval
from worktop.models.rig import MAX_CLASSES
from worktop.service.recordings.header import MAX_LABELS
from worktop.service.tables import Row, Spellings, read_table

COLUMNS = ("start_s", "end_s", "label")
_ALIASES = {"start": "start_s", "end": "end_s", "activity": "label", "class": "label"}


def labels_beside(recording: Path) -> Path:
    return recording.with_suffix(".labels.csv")


def read_labels(path: Path) -> list[Interval]:
    """In the file's order, since the later of two overlapping intervals wins."""
    rows = read_table(path, COLUMNS, _ALIASES)
    return checked_labels(path, ((row, row.time_ns("start_s"), row.time_ns("end_s")) for row in rows))


def checked_labels(path: Path, spans: Iterable[tuple[Row, int, int]]) -> list[Interval]:
    """The intervals of rows that have a `label` column, given with their start and end."""
    labels: list[Interval] = []
    spellings = Spellings()
    classes = {NULL}
    for row, start_ns, end_ns in spans:
        label = spellings.add(row.text("label"))
        classes |= {label} - {UNREVIEWED}
        if end_ns < start_ns:
            raise row.error(f"{label!r} ends at {end_ns / 1e9} s, before it starts at {start_ns / 1e9} s")
        if len(classes) > MAX_CLASSES or len(labels) == MAX_LABELS:
            raise row.error(f"the limits are {MAX_CLASSES} classes and {MAX_LABELS:,} labels")
        if end_ns > start_ns:
            labels.append(Interval(start_ns, end_ns, label))
    if not labels:
        raise WorktopError(f"{path}: there are no labels in it")
    names = {key: spellings.usual(key) for key in classes - {NULL}} | {NULL: NULL, UNREVIEWED: UNREVIEWED}
    return [interval._replace(label=names[interval.label]) for interval in labels]
