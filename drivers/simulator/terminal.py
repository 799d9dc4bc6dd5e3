"""A pseudo-terminal, which the WAX3 driver opens as if it were the receiver's port."""

import os
import tty
from contextlib import suppress
from pathlib import Path


class Terminal:
    def __init__(self, link: Path) -> None:
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        link.unlink(missing_ok=True)
        link.symlink_to(os.ttyname(self._theirs))

    def write(self, packet: bytes) -> None:
        with suppress(BlockingIOError):  # like a receiver's, the buffer overflows if nobody reads
            os.write(self._ours, packet)

    def close(self) -> None:
        os.close(self._ours)
        os.close(self._theirs)
