"""What the supervisor and fusion rely on, of every driver."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.devices import NetworkCamera, Receiver, has_openni, make_oni, make_video, report_of, take
from worktop.service.bus.payloads import to_input
from worktop.service.clock import Clock
from worktop.service.config import Config
from worktop.service.messages import Frame, Heartbeat
from worktop.service.supervisor.daemon import default_drivers
from worktop.tools.setup.driver_process import driver_process


@pytest.fixture(params=["wax3", "oni", "video", "stream"])
def device(request, tmp_path, needs):
    """Absent until it is plugged in."""
    if request.param == "wax3":
        receiver = Receiver(tmp_path / "wax3")
        config = Config(utensils={"knife": 1}, receiver={"port": str(receiver.link)})
        yield SimpleNamespace(config=config, plug=receiver.plug, unplug=receiver.unplug, sends=Heartbeat)
        receiver.unplug()
    elif request.param == "stream":
        with NetworkCamera() as camera:
            yield SimpleNamespace(
                config=Config(camera={"source": camera.url}),
                plug=lambda: setattr(camera, "mode", "streaming"),
                unplug=lambda: setattr(camera, "mode", "refusing"),
                sends=Frame,
            )
    else:
        needs(request.param == "video" or has_openni(), "libopenni2-0")
        spare = (
            make_video(tmp_path / "a.avi") if request.param == "video" else make_oni(tmp_path / "a.oni", 8)
        )
        path = spare.with_stem("camera")
        config = Config(camera={"source": path.name}, folder=tmp_path)
        yield SimpleNamespace(
            config=config, plug=lambda: path.hardlink_to(spare), unplug=path.unlink, sends=Frame
        )


def test_it_waits_runs_outlives_an_unplugging_and_stops(device):
    (module,) = default_drivers(device.config).values()
    with ExitStack() as stack:
        driver = stack.enter_context(driver_process(device.config, module))

        def plugged_in(driver):
            while (why := report_of(driver, "waiting").detail).startswith("opening"):
                pass
            assert why
            if module.endswith("kinect"):  # each try takes a fresh process
                assert driver.popen.wait(30) == 0
                device.plug()
                return stack.enter_context(driver_process(device.config, module))
            device.plug()
            return driver

        started_ns = Clock().now_ns()
        driver = plugged_in(driver)
        report_of(driver, "running")
        messages = take(driver, device.sends, 10)
        assert (
            np.diff([started_ns, *(to_input(m).time_ns for m in messages), Clock().now_ns() + 10**7]) > 0
        ).all()
        assert (np.diff([message.seq for message in messages]) > 0).all()
        assert len({(message.run, message.origin) for message in messages}) == 1

        device.unplug()
        driver = plugged_in(driver)
        back_ns = report_of(driver, "running").time_ns
        while take(driver, device.sends)[0].time_ns < back_ns:
            pass
        driver.popen.terminate()
        assert driver.popen.wait(30) == 0
        assert driver.output() == []
