"""Stand-ins for the hardware, which the real drivers open and which can be unplugged."""

import threading
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2

from worktop.drivers.kinect.oni import write_oni
from worktop.drivers.simulator import Scene
from worktop.drivers.simulator.terminal import Terminal
from worktop.models.inputs import NS_PER_S

_RATE_HZ = 30


class FileCamera:
    """A clip from the middle of a scene: an .oni file for the Kinect driver, or else a video."""

    def __init__(self, path: Path, scene: Scene, seconds: float) -> None:
        self.path, self._clip = path, path.with_stem("clip")
        times_ns = scene.frame_times_ns[len(scene.frame_times_ns) // 2 :][: round(seconds * _RATE_HZ)]
        frames = [scene.render(time_ns, depth=path.suffix == ".oni") for time_ns in times_ns]
        if path.suffix == ".oni":
            write_oni(self._clip, [replace(f, time_ns=f.time_ns - frames[0].time_ns) for f in frames])
        else:
            height, width, _ = frames[0].picture.shape
            video = cv2.VideoWriter(
                str(self._clip), cv2.VideoWriter.fourcc(*"MJPG"), _RATE_HZ, (width, height)
            )
            for frame in frames:
                video.write(frame.picture)
            video.release()

    def plug(self) -> None:
        self.path.symlink_to(self._clip)

    def unplug(self) -> None:
        self.path.unlink(missing_ok=True)


class TerminalReceiver:
    """A scene's radio packets, looped in real time. Each plugging-in is a new terminal, as with USB."""

    def __init__(self, path: Path, scene: Scene) -> None:
        self.path = path
        self._packets, self._period_s = scene.radio(), scene.duration_s
        self._start_s = time.monotonic() - self._period_s / 2
        self._unplugged = threading.Event()
        self._thread: threading.Thread | None = None

    def plug(self) -> None:
        self._unplugged.clear()
        self._thread = threading.Thread(target=self._transmit, args=[Terminal(self.path)], daemon=True)
        self._thread.start()

    def unplug(self) -> None:
        self.path.unlink(missing_ok=True)
        self._unplugged.set()
        if self._thread:
            self._thread.join()

    def _transmit(self, terminal: Terminal) -> None:
        plugged_s = time.monotonic()
        schedule = (
            (self._start_s + lap * self._period_s + time_ns / NS_PER_S, packet)
            for lap in count(int((plugged_s - self._start_s) / self._period_s))
            for time_ns, packet in self._packets
        )
        for due_s, packet in schedule:
            if due_s >= plugged_s:
                if self._unplugged.wait(due_s - time.monotonic()):
                    break
                terminal.write(packet)
        terminal.close()
