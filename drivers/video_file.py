"""The frames of a video file, at the file's own times."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from worktop.drivers.pictures import MIN_FRAME_SIDE_PX, silence_opencv
from worktop.models.arrays import Picture
from worktop.models.errors import WorktopError
from worktop.models.inputs import Frame, nanoseconds
from worktop.models.rig import MAX_FRAME_SIDE_PX

_MAX_DAMAGED_FRAMES = 1000


def read_video(path: Path, threads: int = 0) -> Iterator[Frame]:
    """Blue, green, red frames with rising times from the start of the file. 0 threads is one a core."""
    return (frame for _, frame in numbered_frames(path, threads))


def numbered_frames(path: Path, threads: int = 0) -> Iterator[tuple[int, Frame]]:
    """Each after its place in the file, which counts the damaged frames that are skipped."""
    capture = _open(path, threads)
    try:
        time_ns = None
        for number, picture in _pictures(capture):
            stamp_ns = nanoseconds(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            if time_ns is not None and stamp_ns <= time_ns:  # some containers leave frames unstamped
                stamp_ns = time_ns + nanoseconds(1 / max(1, capture.get(cv2.CAP_PROP_FPS)))
            time_ns = stamp_ns
            yield number, Frame(time_ns, picture)
        if time_ns is None:
            raise WorktopError(f"{path}: no frame of this video can be decoded")
    finally:
        capture.release()


def _pictures(capture: cv2.VideoCapture) -> Iterator[tuple[int, Picture]]:
    """OpenCV reports a damaged frame just as it does the end, so only a long run of failures is the end."""
    number = last_whole = -1
    while number - last_whole < _MAX_DAMAGED_FRAMES:
        number += 1
        ok, picture = capture.read()
        if ok:
            last_whole = number
            yield number, np.asarray(picture, np.uint8)


def _open(path: Path, threads: int) -> cv2.VideoCapture:
    if not path.is_file():
        raise WorktopError(f"{path}: no such video file")
    silence_opencv()
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
    if not capture.isOpened():
        raise WorktopError(f"{path}: not a video that OpenCV can read, or it is cut off")
    width, height = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    if min(width, height) < MIN_FRAME_SIDE_PX or max(width, height) > MAX_FRAME_SIDE_PX:
        raise WorktopError(
            f"{path}: its frames are {width}×{height}; "
            f"a side must be {MIN_FRAME_SIDE_PX} to {MAX_FRAME_SIDE_PX} pixels"
        )
    return capture
