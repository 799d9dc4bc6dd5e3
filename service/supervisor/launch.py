"""What a process is told when it starts. It travels in a private file, since `ps` shows arguments to all."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, JsonValue, field_serializer

from worktop.models.rig import Rig, Table
from worktop.service.bus.sensors import Endpoints
from worktop.service.config import Config
from worktop.service.messages import Origin

FILE_NAME = "launch.json"
EXIT_HOPELESS = os.EX_CONFIG
"""The exit code of a process that a restart cannot help. Its last line says why."""


class Launch(Table):
    version: Literal[1] = 1
    config: Config
    rig: Rig
    origin: Origin
    boot_ns: int
    endpoints: Endpoints
    arguments: dict[str, JsonValue]
    supervisor_pid: int = Field(default_factory=os.getpid)

    @field_serializer("config")
    def _as_stated(self, config: Config) -> dict[str, Any]:
        """Of the sensors, only what the file states, since `Config.adjust` applies that to recordings."""
        sensors = {"camera", "receiver"}
        stated = config.model_dump(mode="json", include=sensors, exclude_unset=True)
        return config.model_dump(mode="json", exclude=sensors) | stated

    def save(self, directory: Path) -> Path:
        path = directory / FILE_NAME
        path.touch(mode=0o600)
        path.write_text(self.model_dump_json(), encoding="utf-8")
        return path
