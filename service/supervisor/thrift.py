"""Tells the camera's driver, by a file, when grey pictures will do. Colour and depth are 80% of a frame."""

import contextlib
import os
from pathlib import Path


class Thrift:
    def __init__(self, directory: Path) -> None:
        self._flag = directory / "grey.suffices"
        self._told: bool | None = None

    def grey_suffices(self) -> bool:
        return os.access(self._flag, os.F_OK)

    def tell(self, *, grey_suffices: bool) -> None:
        """Call on every turn of fusion's loop."""
        if grey_suffices == self._told:
            return
        self._told = grey_suffices
        if grey_suffices:
            with contextlib.suppress(OSError):  # a full disk only costs the saving
                self._flag.touch()
        else:
            self._flag.unlink(missing_ok=True)
