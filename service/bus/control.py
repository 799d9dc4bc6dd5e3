"""Commands for a running daemon."""

import os
from dataclasses import dataclass, replace
from typing import Self

from pydantic import ValidationError

from worktop.models.errors import WorktopError, explain
from worktop.service.bus.requests import Command, Request, State, ask, requests_endpoint
from worktop.service.bus.sockets import Keys, check_keys


@dataclass(frozen=True)
class Control:
    """Made by `control`. Each call returns the state that follows it, or raises `WorktopError`.

    It holds no connection, so it is safe from any thread. Repeating a call does no more than making it once.
    """

    endpoint: str
    """Where requests go; inside the daemon, `Endpoints.control`."""
    keys: Keys | None = None
    timeout_s: float = 5

    @classmethod
    def beside(cls, results_endpoint: str, keys: Keys | None, timeout_s: float) -> Self:
        check_keys(results_endpoint, keys)
        return cls(requests_endpoint(results_endpoint), keys, timeout_s)

    def state(self) -> State:
        return self._ask("state")

    def select_recipe(self, name: str | None) -> State:
        """One of those that the configuration offers, or None to follow none."""
        return self._ask("select_recipe", name)

    def reset_recipe(self) -> State:
        return self._ask("reset_recipe")

    def confirm_step(self, name: str) -> State:
        return self._ask("confirm_step", name)

    def undo_step(self, name: str) -> State:
        return self._ask("undo_step", name)

    def pause_camera(self) -> State:
        return self._ask("pause_camera")

    def resume_camera(self) -> State:
        """Needs a listed key, or the daemon's own user."""
        if not self.keys:
            private = self.state().owner_endpoint
            if private.startswith("ipc://") and os.access(private.removeprefix("ipc://"), os.W_OK):
                return replace(self, endpoint=private)._ask("resume_camera")
        return self._ask("resume_camera")

    def __repr__(self) -> str:
        return f"Control({self.endpoint!r})"  # without the secret key

    def _ask(self, command: Command, name: str | None = None) -> State:
        try:
            reply, _ = ask(self.endpoint, self.keys, Request(command=command, name=name), self.timeout_s)
            return State.model_validate(reply)
        except ValidationError as error:
            raise WorktopError(f"{command}: {explain(error)}") from error
