"""Keeps what is known of the batteries across restarts, without ever making the loop wait for a disk."""

import logging
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.service.config import Config
from worktop.service.files import new_file
from worktop.service.fusion.batteries import Memory

SAVE_INTERVAL_S = 30
_EXIT_WAIT_S = 0.5

log = logging.getLogger(__name__)


def state_path(config: Config) -> Path:
    """In systemd's StateDirectory if there is one, and otherwise beside the configuration."""
    folder = os.environ.get("STATE_DIRECTORY", "").split(":")[0] or config.folder
    return Path(folder, f"{config.name}.state.json")


class StateFile:
    """With no path, as for a simulated kitchen, nothing is read or written."""

    def __init__(self, path: Path | None) -> None:
        self.memory = Memory()
        self._path = path
        try:
            if path and path.exists():
                self.memory = Memory.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            log.warning("%s cannot be read, so silent meals are counted afresh", path)
        self._saved = self.memory.model_dump_json()
        self._worker = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._due_s = 0.0

    def tend(self, alerts: dict[str, str]) -> None:
        """Call on every turn of the loop."""
        if self._writing and self._writing.done():
            alerts.pop("state", None)
            if error := self._writing.exception():
                alerts["state"] = f"a restart would forget silent meals: {error}"
            self._writing = None
        if not self._writing and time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + SAVE_INTERVAL_S
            self._writing = self._worker.submit(self._write, self.memory.model_dump_json())

    def close(self) -> None:
        wait([self._worker.submit(self._write, self.memory.model_dump_json())], _EXIT_WAIT_S)

    def _write(self, text: str) -> None:
        if self._path and text != self._saved:
            try:
                with new_file(self._path, force=True) as partial:
                    partial.write_text(text, encoding="utf-8")
            except OSError as error:
                raise WorktopError(f"cannot write {self._path}: {error.strerror}") from error
            self._saved = text
