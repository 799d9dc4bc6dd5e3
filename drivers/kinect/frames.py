"""A Kinect's frames on the host's clock."""

from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from openni.utils import OpenNIError

from worktop.drivers.absent import Absent
from worktop.drivers.kinect.device import Device, reason
from worktop.drivers.kinect.pairing import Pairer
from worktop.models.inputs import Frame

_POLL_S = 0.05
# Silence is counted in reads, not seconds, so that a host that was busy or asleep blames no camera.
_READS_BEFORE_FIRST_FRAME = 150
_READS_BEFORE_STALL = 20


def kinect_frames(
    openni2: Any, file: Path | None, now_ns: Callable[[], int], grey_suffices: Callable[[], bool] = bool
) -> Generator[Frame | None, None, None]:
    """Of the first Kinect, or of an .oni file in a loop; None while there is nothing. Ends in `Absent`."""
    try:
        device = Device(openni2, file)
        device.start()
        pairer = Pairer()
        patience = _READS_BEFORE_FIRST_FRAME
        while patience:
            image = device.read(_POLL_S, grey=grey_suffices())
            patience = _READS_BEFORE_STALL if image and not image.is_depth else patience - 1
            yield from pairer.add(image, now_ns())
            yield None
            if file:
                file.stat()  # a file that vanishes is an unplugged camera
        raise Absent(f"{file or 'the Kinect'} has stopped sending pictures")
    except OSError as error:
        raise Absent(f"{file}: {error.strerror}") from error
    except OpenNIError as error:
        what = f"{file} cannot be played" if file else "no Kinect opens: it is absent, busy or forbidden"
        raise Absent(f"{what} ({reason(error)})") from error
