"""Stand-ins for hardware: a receiver on a pseudo-terminal, recordings and a network camera."""

import os
import threading
import time
import tty
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

from tests.support.waiting import meanwhile
from worktop.drivers.kinect.library import find_library
from worktop.drivers.kinect.oni import write_oni
from worktop.drivers.wax3.packet import encode
from worktop.models.errors import WorktopError
from worktop.models.inputs import Frame
from worktop.service.messages import Report

FRAME_NS = 33_333_000


class Receiver:
    """A pseudo-terminal behind a link, as udev makes for the real one."""

    def __init__(self, link):
        self.link, self.far_end = link, None

    def plug(self):
        self.far_end, near_end = os.openpty()
        tty.setraw(near_end)
        os.set_blocking(self.far_end, False)
        self.link.with_suffix(".new").symlink_to(os.ttyname(near_end))
        self.link.with_suffix(".new").replace(self.link)
        os.close(near_end)
        return self

    def unplug(self):
        self.link.unlink(missing_ok=True)
        if self.far_end is not None:
            os.close(self.far_end)
            self.far_end = None

    def send(self, data):
        with suppress(BlockingIOError):  # a real receiver drops what nobody reads
            os.write(self.far_end, data)

    @contextmanager
    def transmitting(self, vigour_g, rate_hz=50):
        """`vigour_g` maps device ids to how hard each is shaken, and may change meanwhile."""
        random = np.random.default_rng(0)

        def transmit(done):
            start, sent = time.monotonic(), 0
            while not done.wait(0.05):
                count = min(20, int((time.monotonic() - start) * rate_hz) - sent)
                for device_id, vigour in list(vigour_g.items()) if count else ():
                    counts = random.normal((0, 0, 256), 256 * vigour, (count, 3))
                    self.send(encode(device_id, sent, counts, rate_hz=rate_hz))
                sent += count

        with meanwhile(transmit):
            yield


def has_openni():
    with suppress(WorktopError):
        return find_library(None)


def numbered_frames(count, size=(64, 48), interval_ns=FRAME_NS):
    """Noise, with each frame's number in the first blue pixel and in all its depth."""
    random = np.random.default_rng(0)
    frames = []
    for number in range(count):
        picture = random.integers(0, 256, (size[1], size[0], 3), np.uint8)
        picture[0, 0, 0] = number % 256
        frames.append(Frame(number * interval_ns, picture, np.full(size[::-1], 1000 + number, np.uint16)))
    return frames


def make_oni(path, count=30, **options):
    write_oni(path, numbered_frames(count, **options))
    return path


def make_video(path, pictures=None, rate_hz=30):
    pictures = pictures or [frame.picture for frame in numbered_frames(10)]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate_hz, pictures[0].shape[1::-1])
    for picture in pictures:
        writer.write(picture)
    writer.release()
    return path


class NetworkCamera(ThreadingHTTPServer):
    """Motion JPEG on loopback. Pictures are of one grey `level`; with `mode` it refuses or falls silent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Stream)
        self.mode, self.level = "refusing", 50
        self.url = f"http://cook:hunter2@127.0.0.1:{self.server_port}/video?key=hunter2"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.mode = "refusing"
        self.shutdown()
        super().__exit__(*error)


class _Stream(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.mode == "refusing":
            return self.send_error(403)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            while self.server.mode != "refusing":
                jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), self.server.level, np.uint8))[1].tobytes()
                header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                if self.server.mode == "streaming":
                    self.wfile.write(header + jpeg + b"\r\n")
                time.sleep(1 / 30)
        return None

    def log_message(self, *_):
        pass


def messages_of(driver, timeout_s=60):
    """Everything that a driver says, failing the test if that goes on too long."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        yield from driver.receive(0.1)
    raise AssertionError(f"timed out; the driver printed {driver.output()}")


def take(driver, kind, count=1):
    taken = (message for message in messages_of(driver) if isinstance(message, kind))
    return [next(taken) for _ in range(count)]


def report_of(driver, state, words=""):
    reports = (message for message in messages_of(driver) if isinstance(message, Report))
    return next(report for report in reports if report.state == state and words in report.detail)
