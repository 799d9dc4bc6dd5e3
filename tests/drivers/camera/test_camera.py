import signal
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.devices import NetworkCamera, make_video, messages_of, report_of, take
from worktop.drivers.camera import live
from worktop.drivers.camera.source import Source, source_of
from worktop.service.clock import Clock
from worktop.service.config import Config
from worktop.service.messages import Frame
from worktop.tools.setup.driver_process import driver_process


def start(source, **camera):
    return driver_process(Config(camera={"source": str(source), **camera}), "worktop.drivers.camera")


@pytest.mark.parametrize(
    ("address", "kind"),
    [
        ("Kinect", "kinect"),
        ("a.ONI", "oni"),
        ("/dev/video9", "webcam"),
        ("rtsp://a/b", "stream"),
        ("a.mp4", "video"),
    ],
)
def test_sources_are_told_apart(address, kind):
    assert source_of(Config(camera={"source": address})).kind == kind


def test_a_file_loops_at_its_own_pace_less_the_delay(tmp_path):
    pictures = [np.full((48, 64, 3), 60 * number, np.uint8) for number in range(4)]
    with start(make_video(tmp_path / "a.avi", pictures, rate_hz=20), delay_s=0.5) as driver:
        frames = take(driver, Frame, 10)
        assert Clock().now_ns() - frames[-1].time_ns > 0.49e9
    assert len({round(frame.picture[0] / 60 - frame.seq) % 4 for frame in frames}) == 1
    assert min(np.diff([frame.time_ns for frame in frames])) == pytest.approx(50e6, abs=1000)


def test_a_stream_never_shows_its_password_and_survives_silence():
    with NetworkCamera() as camera, start(camera.url) as driver:
        said = [report_of(driver, "waiting", "cannot open the http stream")]
        camera.mode = "streaming"
        said.append(report_of(driver, "running"))
        camera.mode = "silent"
        said.append(report_of(driver, "waiting", "stopped sending"))
        camera.mode = "streaming"
        report_of(driver, "running")
        assert "hunter2" not in str([said, driver.output()])


def test_a_backlog_is_never_passed_off_as_new():
    with NetworkCamera() as camera, start(camera.url) as driver:
        camera.mode = "streaming"
        take(driver, Frame)
        driver.popen.send_signal(signal.SIGSTOP)
        time.sleep(1.7)
        camera.level = 200
        time.sleep(0.1)
        resumed_ns = Clock().now_ns()
        driver.popen.send_signal(signal.SIGCONT)
        frames = (message for message in messages_of(driver) if isinstance(message, Frame))
        assert next(frame for frame in frames if frame.time_ns > resumed_ns).picture[0] > 190


def test_a_webcams_frames_carry_the_kernels_capture_time(monkeypatch):
    taken_ns = time.monotonic_ns() - 80_000_000
    webcam = SimpleNamespace(
        isOpened=lambda: True,
        grab=iter([True, False]).__next__,
        get=lambda _: taken_ns / 1e6,
        retrieve=lambda: (True, np.zeros((48, 64, 3), np.uint8)),
        release=lambda: None,
    )
    monkeypatch.setattr(live, "_open", lambda _: webcam)
    frame = next(
        filter(None, live.live_frames(Source("webcam", "/dev/video0"), time.monotonic_ns, Counter()))
    )
    assert frame.time_ns == pytest.approx(taken_ns, abs=10_000_000)
