"""A copy of the last model file that loaded, for a restarted process whose file has since been broken."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from worktop.models.errors import WorktopError

_Model = TypeVar("_Model")
log = logging.getLogger(__name__)


class LastGood:
    def __init__(self, directory: Path) -> None:
        self.fell_back = False
        self._kept, self._candidate = directory / "last-good.model", directory / "candidate.model"
        self._has_model = False

    def load(self, path: Path, load: Callable[[Path], _Model]) -> _Model:
        """`load` raises WorktopError for an unfit model. A reload gets that error, having a model to run."""
        try:
            changed_ns = path.stat().st_ctime_ns if path.exists() else None
            model = load(path)
        except WorktopError as error:
            if self._has_model or not self._kept.exists():
                raise
            log.warning("%s; going on with the last good model", error)
            self.fell_back, model = True, load(self._kept)
        else:
            self._keep(path, changed_ns)
        self._has_model = True
        return model

    def _keep(self, path: Path, changed_ns: int | None) -> None:
        try:
            shutil.copyfile(path, self._candidate)
            if path.stat().st_ctime_ns == changed_ns:  # still the file that loaded
                self._candidate.replace(self._kept)
        except OSError as error:
            log.warning("cannot keep a copy of %s: %s", path, error.strerror)
