"""Finds the receiver's serial port and reads it."""

import errno
import os
import select
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import serial
from serial.tools import list_ports

from worktop.drivers.absent import Absent
from worktop.service.config import Config

_USB_ID = (0x04D8, 0x000A)
_RECEIVER_SERIAL = "WAX-r"
"""Charging transmitters, and unrelated devices, have the same USB id."""
_STREAM_BINARY = b"\r\nMODE=1\r\n"
"""The one setting that does not wear the receiver's flash."""

_BUSY = "another program is using it, such as a second daemon or ModemManager"
_CAUSES = {
    errno.ENOENT: "it does not exist; plug the receiver in, or correct receiver.port",
    errno.EACCES: "permission denied; install the udev rules, or join the group dialout and log in again",
    errno.EAGAIN: _BUSY,
    errno.EBUSY: _BUSY,
}


def find_port(config: Config) -> Path:
    if config.receiver.port != "auto":
        return config.folder / config.receiver.port
    found = [
        port.device
        for port in list_ports.comports()
        if (port.vid, port.pid) == _USB_ID and (port.serial_number or "").startswith(_RECEIVER_SERIAL)
    ]
    if not found:
        raise Absent("no WAX3 receiver is on USB; plug it in, or set receiver.port")
    if len(found) > 1:
        raise Absent(
            f"several WAX3 receivers are plugged in ({', '.join(sorted(found))}); "
            "set receiver.port to one of the links in /dev/serial/by-path"
        )
    return Path(found[0])


class Port:
    def __init__(self, path: Path, line: serial.Serial) -> None:
        self.path = path
        self._line = line

    def read(self, timeout_s: float) -> bytes:
        """Whatever has arrived, as soon as anything has."""
        if self.path.stat().st_rdev != os.fstat(self._line.fileno()).st_rdev:
            raise Absent(f"{self.path} now names another device")
        ready, _, _ = select.select([self._line], [], [], max(timeout_s, 0))
        return self._line.read(65536) if ready else b""


@contextmanager
def open_port(config: Config) -> Iterator[Port]:
    """For this process alone. Every way of failing, now or while reading, is raised as `Absent`."""
    path = find_port(config)
    try:
        line = serial.Serial(str(path), timeout=0, write_timeout=0.5, exclusive=True)
    except (OSError, termios.error) as error:
        cause = _CAUSES.get(error.args[0], f"it is not a working serial port ({error.args[-1]})")
        raise Absent(f"cannot open {path}: {cause}") from error
    with line:
        try:
            line.write(_STREAM_BINARY)
            yield Port(path, line)
        except OSError as error:
            raise Absent(f"the receiver at {path} was disconnected") from error
