"""The camera sends grey pictures while nothing needs more."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support.devices import has_openni, make_oni, make_video, numbered_frames, take
from tests.support.live import first_on, kitchen_config
from tests.support.waiting import until
from worktop.service import subscribe
from worktop.service.bus import sensors
from worktop.service.bus.payloads import frame_of
from worktop.service.bus.wire import decode
from worktop.service.messages import Frame
from worktop.service.supervisor.daemon import Daemon, default_drivers
from worktop.service.supervisor.thrift import Thrift
from worktop.tools.setup.driver_process import driver_process


@pytest.fixture(params=["video", "oni"])
def source(request, tmp_path, needs):
    if request.param == "video":
        return make_video(tmp_path / "a.avi")
    needs(has_openni(), "libopenni2-0")
    return make_oni(tmp_path / "a.oni")


def filming(folder, source, **tables):
    return kitchen_config(folder, None, camera={"source": str(source)}, utensils={}, **tables)


def test_the_driver_s_grey_is_the_one_that_fusion_would_make(source, tmp_path):
    config = filming(tmp_path, source)
    with driver_process(config, default_drivers(config)["camera"]) as driver:
        expected = {frame_of(message).grey().tobytes() for message in take(driver, Frame, 90)}
        expected |= {frame.grey().tobytes() for frame in numbered_frames(30)}
        Thrift(driver.directory).tell(grey_suffices=True)
        message = until(lambda: next((m for m in take(driver, Frame) if m.encoding == "grey8"), None))
        assert message.picture in expected
        assert not message.depth_mm
        assert np.array_equal(frame_of(message).picture[..., 2], frame_of(message, grey=True).picture)


def test_whoever_taps_gets_colour_and_no_gap(source, tmp_path):
    config = filming(tmp_path, source)
    with subscribe(endpoint=config.results.endpoint) as results, Daemon(config, private=True) as daemon:
        thrift = Thrift(daemon.directory)
        until(thrift.grey_suffices)
        asked_ns = daemon.clock.now_ns()
        first_on(results, "health", lambda health: health.time_ns > asked_ns and health.camera == "ok")
        with sensors.connect_tap(daemon.endpoints) as tap:
            tapped = [
                sensors.decode_tap(until(lambda: tap.poll(100) and tap.recv_multipart())) for _ in range(20)
            ]
        frames = [message for one in tapped if isinstance(message := decode(one.parts), Frame)]
        assert {frame.encoding for frame in frames} == {"bgr8"}
        assert any(frame.depth_mm for frame in frames) == (source.suffix == ".oni")
        assert all(b.position == a.position + 1 for a, b in pairwise(tapped))
        until(thrift.grey_suffices)


def test_measured_depth_keeps_whole_frames_coming(tmp_path):
    config = filming(tmp_path, make_video(tmp_path / "a.avi"), method={"localization": {"depth": "measured"}})
    with subscribe(endpoint=config.results.endpoint) as results, Daemon(config, private=True) as daemon:
        first_on(results, "health", lambda health: health.camera == "ok")
        assert not Thrift(daemon.directory).grey_suffices()
