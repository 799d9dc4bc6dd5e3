"""`worktop export`: files that `worktop import files` takes back."""

import csv
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from worktop.models.errors import WorktopError
from worktop.service.config import Config
from worktop.service.files import check_output, new_file
from worktop.service.messages import Accel, Frame
from worktop.service.recordings import Recording, labels
from worktop.service.tables import as_text
from worktop.tools.export.overlay import overlaid
from worktop.tools.export.video import write_video
from worktop.tools.importers import readings

MAX_FRAMES = 6_000_000
"""Two days at 30 frames a second."""


class Export(NamedTuple):
    paths: dict[str, Path]
    """By the option of `import files` that takes each."""
    video_offset_ns: int
    """The recording's time at the video's first frame."""


def export(
    recording: Recording, folder: Path, *, overlay: Config | None = None, force: bool = False
) -> Export:
    """With `overlay`, the video shows what a pipeline of that configuration sees."""
    frame_times_ns, has_samples = array("q"), False
    for _, message in recording.messages():
        has_samples = has_samples or isinstance(message, Accel)
        if isinstance(message, Frame):
            frame_times_ns.append(message.time_ns)
            if len(frame_times_ns) > MAX_FRAMES:
                raise WorktopError(f"{recording.path} has more than the limit of {MAX_FRAMES:,} frames")
    if overlay and not frame_times_ns:
        raise WorktopError(f"{recording.path} has no video to draw on")
    suffixes = {
        "accel": has_samples and "accel.csv",
        "video": frame_times_ns and ("overlay.mp4" if overlay else "mp4"),
        "labels": recording.labels and "labels.csv",
    }
    paths = {kind: folder / f"{recording.name}.{suffix}" for kind, suffix in suffixes.items() if suffix}
    if not paths:
        raise WorktopError(f"{recording.path} has no frames, samples or labels")
    if overlay:
        paths = {"video": paths["video"]}
    for path in paths.values():
        check_output(path, force=force)

    with ExitStack() as all_or_none:
        partial = {kind: all_or_none.enter_context(new_file(p, force=force)) for kind, p in paths.items()}
        if "accel" in paths:
            _write_csv(partial["accel"], readings.COLUMNS, _sample_rows(recording))
        if "labels" in paths:
            rows = ((seconds(i.start_ns), seconds(i.end_ns), as_text(i.label)) for i in recording.labels)
            _write_csv(partial["labels"], labels.COLUMNS, rows)
        if "video" in paths:
            times_ns = np.array(frame_times_ns)
            frames = overlaid(recording, overlay, times_ns) if overlay else recording.frames()
            try:
                write_video(partial["video"], frames, times_ns)
            except ValueError as error:
                raise WorktopError(f"{paths['video']}: {error}") from error
    return Export(paths, frame_times_ns[0] if frame_times_ns else 0)


def seconds(time_ns: int) -> str:
    return f"{Decimal(time_ns).scaleb(-9).normalize():f}"


def _sample_rows(recording: Recording) -> Iterator[Sequence[str]]:
    for item in recording.samples():
        for time_ns, xyz_g in zip(item.times_ns.tolist(), item.xyz_g, strict=True):
            yield seconds(time_ns), as_text(item.utensil), *map(str, xyz_g)


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(rows)
