"""Frames of a webcam or a network stream."""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable

import cv2
import numpy as np

from worktop.drivers.absent import Absent
from worktop.drivers.camera.device_clock import DeviceClock
from worktop.drivers.camera.source import Frames, Source
from worktop.drivers.pictures import silence_opencv
from worktop.models.inputs import NS_PER_S, Frame, nanoseconds

_POLL_S = 0.05
_STALL_S = 1.5
_TIMEOUT_MS = 5000
"""To connect, and again to read: a stream's first picture has to wait for a key frame."""
_STUCK_S = 30


def live_frames(source: Source, now_ns: Callable[[], int], counts: Counter[str]) -> Frames:
    """Always the newest. Any long pause ends the connection, as what follows it could be a backlog."""
    reader = _Reader(source, now_ns, counts)
    reader.start()
    stuck_ns = now_ns() + nanoseconds(_STUCK_S)
    last_ns: int | None = None
    try:
        while True:
            reader.news.wait(_POLL_S)
            reader.news.clear()
            if last_ns is not None and now_ns() - last_ns > nanoseconds(_STALL_S):
                raise Absent(f"{source} has stopped sending pictures")
            if reader.newest:
                last_ns = now_ns()
                yield reader.newest.pop()
            elif not reader.is_alive():
                raise Absent(reader.fault)
            elif last_ns is None and now_ns() > stuck_ns:
                raise TimeoutError(f"{source} is stuck in opening")  # only a new process frees the thread
            else:
                yield None
    finally:
        reader.wanted = False


class _Reader(threading.Thread):
    """Reads without pause, so that no buffer fills, and takes the waits that cannot be interrupted."""

    def __init__(self, source: Source, now_ns: Callable[[], int], counts: Counter[str]) -> None:
        super().__init__(daemon=True)
        self.newest: deque[Frame] = deque(maxlen=1)
        self.news = threading.Event()
        self.wanted = True
        self.fault = f"{source} has stopped sending pictures"
        self._source, self._now_ns, self._counts = source, now_ns, counts
        self._device_clock = DeviceClock()

    def run(self) -> None:
        capture = _open(self._source)
        if not capture.isOpened():
            self.fault = f"cannot open {self._source}: {_likely_cause(self._source)}"
        while self.wanted and capture.grab():
            time_ns = self._capture_time_ns(round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6))
            decoded, picture = capture.retrieve()
            self._counts["unread_frames_dropped"] += len(self.newest) if decoded else 1
            if decoded:
                self.newest.append(Frame(time_ns, np.asarray(picture, np.uint8)))
                self.news.set()
        capture.release()

    def _capture_time_ns(self, device_ns: int) -> int:
        arrival_ns = self._now_ns()
        if self._source.kind == "webcam":  # the kernel stamps each buffer on its monotonic clock
            age_ns = time.monotonic_ns() - device_ns
            return arrival_ns - age_ns if 0 <= age_ns < NS_PER_S else arrival_ns
        if self._source.address.lower().startswith("rtsp"):
            return self._device_clock.host_ns(device_ns, arrival_ns)
        return arrival_ns  # motion JPEG has no times, and FFmpeg makes them up


def _open(source: Source) -> cv2.VideoCapture:
    silence_opencv()
    if source.kind == "webcam":
        return cv2.VideoCapture(source.address, cv2.CAP_V4L2)
    os.environ.setdefault(
        "OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp|fflags;nobuffer|analyzeduration;500000"
    )
    options = [
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS),
        *(cv2.CAP_PROP_N_THREADS, 1),  # each further thread of the decoder holds back a frame
    ]
    return cv2.VideoCapture(source.address, cv2.CAP_FFMPEG, options)


def _likely_cause(source: Source) -> str:
    if source.kind == "stream":
        return "check the address, user name and password in camera.source"
    if not source.path.exists():
        return "it does not exist; plug the camera in, or correct camera.source"
    if not os.access(source.path, os.R_OK | os.W_OK):
        return "permission denied; join the group video and log in again"
    return "another program is using it, or it is not a camera"
