"""`worktop import files`: a user's own samples, video and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.models.inputs import Frame, Samples, nanoseconds
from worktop.models.labels import Interval
from worktop.service.bus.payloads import to_input
from worktop.service.config import Config
from worktop.service.files import check_output
from worktop.service.recordings import Compression, Recording, read_labels
from worktop.service.tables import MAX_SECONDS, NoHeader
from worktop.tools.importers.elan import read_elan
from worktop.tools.importers.readings import check_units, named, read_accel_csv
from worktop.tools.importers.session import Session
from worktop.tools.importers.synchronization import parse_mark, synchronize
from worktop.tools.importers.waxrec import Log, is_waxrec, read_waxrec
from worktop.tools.spelling import usual_spellings

AUTO = "auto"


def import_files(
    output: Path,
    *,
    accel: Path | None = None,
    video: Path | None = None,
    labels: Path | None = None,
    subject: str | None = None,
    video_offset_s: float = 0,
    sync: Sequence[str] = (),
    tier: str | None = None,
    config: Config | None = None,
    compression: Compression | None = None,
    force: bool = False,
) -> Recording:
    """`config` gives the camera's geometry, names for device ids and, unless it is passed, `compression`."""
    if not (accel or video):
        raise WorktopError("nothing to import: give --accel, --video or both")
    if not abs(video_offset_s) <= MAX_SECONDS:
        raise WorktopError(f"--video-offset {video_offset_s} is not a time in seconds")
    if sync and not accel:
        raise WorktopError("--sync moves the samples, so it needs --accel")
    if any(path and output.exists() and output.samefile(path) for path in (accel, video, labels)):
        raise WorktopError(f"{output} is one of the inputs; choose another name")
    check_output(output, force=force)
    config = config or Config()
    offset_ns = nanoseconds(video_offset_s)
    intervals = _read_labels(labels, tier, offset_ns) if labels else []
    marks = [mark for mark in sync if mark.casefold() != AUTO]
    devices = _read_samples(accel, marks, offset_ns, config) if accel else []
    if len(marks) < len(sync):
        if not video:
            raise WorktopError("--sync auto compares the samples with a video, so it needs --video")
        devices = _synchronized_by_movement(devices, video, offset_ns, config, output)
    is_this_kitchen = devices and all(device.utensil in config.utensils for device in devices)
    session = Session(
        devices=devices,
        frames=_read_frames(video, offset_ns) if video else (),
        labels=intervals,
        subject=subject,
        utensils=list(config.utensils) if is_this_kitchen else (),
    )
    return session.write(output, config, compression or config.recording, force=force)


def _read_samples(path: Path, sync: Sequence[str], offset_ns: int, config: Config) -> list[Samples]:
    try:
        log = Log(read_accel_csv(path))
    except NoHeader:
        if not is_waxrec(path):
            raise
        log = read_waxrec(path)
    names = usual_spellings((device.utensil for device in log.devices), config.utensils)
    devices = named(
        path, log.devices, names | {str(number): name for name, number in config.utensils.items()}
    )
    check_units(path, devices)
    marks = [parse_mark(text, log.start) for text in sync]
    marks = [mark._replace(video_ns=mark.video_ns + offset_ns) for mark in marks]
    return synchronize(devices, marks, "--sync") if marks else devices


def _synchronized_by_movement(
    devices: list[Samples], video: Path, offset_ns: int, config: Config, output: Path
) -> list[Samples]:
    from worktop.tools.importers.auto_sync import find_marks  # numba is slow to import

    rig, messages = Session(devices, _read_frames(video, offset_ns)).messages(output, config)
    marks = find_marks(rig, (to_input(message) for _, message in messages))
    if not marks:
        raise WorktopError(
            f"{video}: the utensils' movement shows no clear offset within 0.6 s; it takes about 20 s of "
            "movement in view. Bring the clocks closer with --video-offset or a mark, or drop --sync auto"
        )
    return synchronize(devices, marks, "--sync auto")


def _read_frames(path: Path, offset_ns: int) -> Iterator[Frame]:
    from worktop.drivers.video_file import read_video  # OpenCV is slow to import

    return (replace(frame, time_ns=frame.time_ns + offset_ns) for frame in read_video(path))


def _read_labels(path: Path, tier: str | None, offset_ns: int) -> list[Interval]:
    try:
        table = read_labels(path)
    except NoHeader:
        # ELAN's times are those of the video that it showed.
        if (labels := read_elan(path, tier, offset_ns)) is None:
            raise
        return labels
    if tier:
        raise WorktopError(f"{path} is no ELAN export, so --tier cannot choose among its rows")
    return table
