"""The dashboard's address and token, and how they reach a browser unseen by other users."""

import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path
from subprocess import DEVNULL
from typing import Literal, Self

from pydantic import Field

from worktop.models.errors import WorktopError
from worktop.models.rig import Table
from worktop.service.files import new_file

_HOST = "127.0.0.1"
_FILE_NAME = "dashboard.json"


class Link(Table):
    version: Literal[1] = 1
    port: int
    token: str = Field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)

    @property
    def url(self) -> str:
        """The token is in the fragment, which a browser puts in no request."""
        return f"http://{_HOST}:{self.port}/#token={self.token}"

    @classmethod
    def kept_in(cls, directory: Path) -> Self | None:
        path = directory / _FILE_NAME
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    def keep_in(self, directory: Path) -> None:
        with new_file(directory / _FILE_NAME, force=True) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")

    def open_browser(self, directory: Path) -> None:
        """Where there is a display. It goes by way of a private file, since `ps` shows arguments to all."""
        if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            page = directory / "dashboard.html"
            with new_file(page, force=True) as partial:
                partial.write_text(
                    f'<meta http-equiv="refresh" content="0;url={self.url}">', encoding="utf-8"
                )
            # Some browsers return only when they are closed.
            command = [sys.executable, "-P", "-m", "webbrowser", "-t", page.as_uri()]
            subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)


def listen(port: int, earlier: Link | None = None) -> tuple[socket.socket, Link]:
    """Keeps an `earlier` link if its port is still free, so that open pages outlive a restart."""
    try:
        listener = socket.create_server((_HOST, earlier.port if earlier else port))
    except OSError as error:
        if earlier:
            return listen(port)
        cause = os.strerror(error.errno or 0)
        raise WorktopError(f"the dashboard cannot use port {port}: {cause}; 0 takes a free one") from error
    return listener, earlier or Link(port=listener.getsockname()[1])
