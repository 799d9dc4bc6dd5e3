"""`worktop import files`: a user's own samples, video and labels."""

from dataclasses import replace
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.models.inputs import nanoseconds
from worktop.service.config import Config
from worktop.service.files import check_output
from worktop.service.recordings import Compression, Recording, read_labels
from worktop.tools.importers.readings import check_units, read_accel_csv
from worktop.tools.importers.session import Session


def import_files(
    output: Path,
    *,
    accel: Path | None = None,
    video: Path | None = None,
    labels: Path | None = None,
    subject: str | None = None,
    video_offset_s: float = 0,
    config: Config | None = None,
    compression: Compression | None = None,
    force: bool = False,
) -> Recording:
    if not (accel or video):
        raise WorktopError("nothing to import: give --accel, --video or both")
    check_output(output, force=force)
    session = Session(labels=read_labels(labels) if labels else (), subject=subject)
    if accel:
        session = replace(session, devices=read_accel_csv(accel))
        check_units(accel, session.devices)
    if video:
        from worktop.drivers.video_file import read_video  # OpenCV is slow to import

        offset_ns = nanoseconds(video_offset_s)
        frames = (replace(frame, time_ns=frame.time_ns + offset_ns) for frame in read_video(video))
        session = replace(session, frames=frames)
    return session.write(output, config or Config(), compression, force=force)
