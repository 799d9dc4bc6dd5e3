"""Checks that listen to the camera and the receiver through their real drivers."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from worktop.drivers.camera.source import source_of
from worktop.drivers.kinect.library import find_library
from worktop.drivers.wax3.port import find_port
from worktop.models.errors import WorktopError
from worktop.models.inputs import NS_PER_S
from worktop.service.bus.payloads import frame_of, samples_of
from worktop.service.config import Config
from worktop.service.messages import Accel, Frame
from worktop.tools.setup.findings import Finding
from worktop.tools.setup.kinect_checks import check_freenect, check_usb
from worktop.tools.setup.listening import holder_of, listen

MIN_FRAME_RATE_HZ = 10
GOOD_FRAME_RATE_HZ = 24

_WATCH_S = 2
_FLAT_GREY_LEVELS = 4
_RATE_TOLERANCE = 0.3


def check_camera(config: Config) -> Iterator[Finding]:
    assert config.camera
    source = source_of(config)
    library = find_library(config.camera.openni_directory) if source.uses_openni else None
    if library:
        yield Finding("ok", f"OpenNI2 is {library}")
    times_ns, with_depth = [], 0
    try:
        for message in listen(config, "camera", _WATCH_S):
            assert isinstance(message, Frame)
            times_ns.append(message.time_ns)
            with_depth += bool(message.depth_mm)
            last = message
    except WorktopError as error:
        if not library or source.kind != "kinect":
            raise
        causes = [check_freenect(library), *check_usb()]
        yield from causes
        if all(cause.verdict != "FAULT" for cause in causes):
            yield Finding("FAULT", f"{error}. Close other programs that use it, then plug it in again")
        return
    rate_hz = (len(times_ns) - 1) * NS_PER_S / max(times_ns[-1] - times_ns[0], 1)
    seen = f"{source} gives {last.width_px}×{last.height_px} at {rate_hz:.0f} frames a second"
    if rate_hz >= GOOD_FRAME_RATE_HZ:
        yield Finding("ok", seen)
    else:
        fix = "add light, choose a smaller picture, or give the camera a USB port of its own"
        yield Finding("FAULT" if rate_hz < MIN_FRAME_RATE_HZ else "note", f"{seen}, and 30 is best; {fix}")
    if frame_of(last).picture.std(axis=(0, 1)).max() < _FLAT_GREY_LEVELS:
        yield Finding("FAULT", "the picture is blank; uncover the lens and switch the light on")
    if source.uses_openni and not with_depth:
        yield Finding("note", "no depth arrives, which `worktop calibrate` needs; check the power supply")
    if "depth_m" not in config.camera.model_fields_set:
        yield Finding("note", "the distance to the surface is the default; run `worktop calibrate`")


def check_receiver(config: Config, udev_data: Path = Path("/run/udev/data")) -> Iterator[Finding]:
    with closing(listen(config, "receiver", 0)) as messages:
        next(messages)
    port = find_port(config)
    yield Finding("ok", f"{port} is open; `worktop doctor --shake` tests the utensils")
    number = port.stat().st_rdev
    properties = udev_data / f"c{os.major(number)}:{os.minor(number)}"
    if properties.exists() and "ID_MM_DEVICE_IGNORE=1" not in properties.read_text():
        yield Finding("note", "ModemManager may disturb the port; install the udev rules")
    daemon = holder_of(config, "receiver")
    health = daemon.status.health if daemon else None
    for name, utensil in (health.utensils if health else {}).items():
        if utensil.suspect:
            yield Finding("note", f"{name} has been silent for several meals; run `worktop doctor --shake`")


def check_shakes(config: Config, timeout_s: float, say: Callable[[str], None]) -> Iterator[Finding]:
    """A sleeping sensor and a flat one are both silent, until they are shaken."""
    if not config.utensils:
        raise WorktopError("no utensils are named; `worktop init` names them")
    silent = dict(config.utensils)
    intervals_ns: dict[str, list[int]] = defaultdict(list)
    with closing(listen(config, "receiver", timeout_s)) as messages:
        for count, message in enumerate(messages):
            if count == 0:
                say(f"Within {timeout_s:g} s, shake each in turn, and see that its name appears.")
            if not isinstance(message, Accel) or message.utensil not in silent:
                continue
            name = message.utensil
            intervals_ns[name] += np.diff(samples_of(message).times_ns).tolist()
            if len(intervals_ns[name]) >= 10:
                del silent[name]
                yield _judge_rate(name, NS_PER_S / np.median(intervals_ns[name]), config.receiver.rate_hz)
            if not silent:
                break
    for name, device_id in silent.items():
        fix = "charge it, unplug it from USB, and check its id and channel"
        yield Finding("FAULT", f"{name} (device {device_id}) was not heard; {fix}")


def _judge_rate(name: str, rate_hz: float, wanted_hz: float) -> Finding:
    if abs(rate_hz / wanted_hz - 1) < _RATE_TOLERANCE:
        return Finding("ok", f"{name} is heard")
    fix = "set its RATE over USB, or correct receiver.rate_hz"
    return Finding("FAULT", f"{name} samples at {rate_hz:.0f} Hz, not {wanted_hz:g}; {fix}")
