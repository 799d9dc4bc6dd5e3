"""Keeps two daemons off one device, whatever their names and users.

A claim is a bound abstract socket: it needs no shared directory, and it ends with its process.
"""

import hashlib
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from serial.tools.list_ports import comports

from worktop.models.errors import WorktopError
from worktop.service.config import Config

_ANY_RECEIVER = "receiver auto"


@contextmanager
def claim_devices(config: Config) -> Iterator[None]:
    with ExitStack() as claims:
        if config.camera:
            source = config.camera.source
            if source != "kinect" and "://" not in source:
                source = str((config.folder / source).resolve())
            claims.enter_context(_claim(f"camera {source}", "camera"))
        if config.utensils:
            # `auto` may take any real serial port, so it clashes with a daemon that names one.
            real_ports = {f"receiver {port.device}" for port in comports()}
            if config.receiver.port == "auto":
                receiver, rivals = _ANY_RECEIVER, real_ports
            else:
                receiver = f"receiver {(config.folder / config.receiver.port).resolve()}"
                rivals = {_ANY_RECEIVER} if receiver in real_ports else set()
            claims.enter_context(_claim(receiver, "receiver"))
            for rival in rivals:
                _claim(rival, "receiver").close()
        yield


def _claim(device: str, role: str) -> socket.socket:
    claim = socket.socket(socket.AF_UNIX)
    try:
        # Hashed to fit, and because all users can list these names while a URL may hold a password.
        claim.bind(f"\0worktop-{hashlib.sha256(device.rpartition('@')[2].encode()).hexdigest()}")
    except OSError:
        claim.close()
        raise WorktopError(
            f"another Worktop daemon is already using this {role}; see `worktop status`"
        ) from None
    return claim
