"""The request channel beside the results: what may be asked, and how."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgpack
import zmq
from pydantic import Field

from worktop.models.errors import WorktopError
from worktop.service.bus.sockets import Keys, is_private, new_socket, present_keys
from worktop.service.messages import Event, Handling, Progress, Record

MAX_REQUEST_BYTES = 1024
PORT_OFFSET = 1000

Command = Literal[
    "state",
    "catch_up",
    "select_recipe",
    "reset_recipe",
    "confirm_step",
    "undo_step",
    "pause_camera",
    "resume_camera",
]


class Cursor(NamedTuple):
    """The place just before a kept message. A crash can reuse positions, so the run is part of it."""

    run: str
    position: Annotated[int, Field(ge=0, lt=2**62)]


class Request(Record):
    version: Literal[1] = 1
    command: Command
    name: str | None = None
    """Of the recipe or the step."""
    since: Cursor | None = None
    until: Cursor | None = None


class State(Record):
    """The kitchen now."""

    activity: Event | None
    """The `started` of the activity that is going on."""
    in_hand: list[Handling]
    recipe: Progress
    offered: list[str]
    camera_paused: bool
    owner_endpoint: str
    """Takes requests from the daemon's own user."""


def requests_endpoint(results_endpoint: str) -> str:
    """Far from the results' port, so that kitchens can take neighbouring ones."""
    is_private(results_endpoint)  # refuses what is no endpoint
    if results_endpoint.startswith("ipc://"):
        return f"{results_endpoint}.requests"
    address, _, port = results_endpoint.rpartition(":")
    higher = int(port) + PORT_OFFSET
    return f"{address}:{higher if higher < 2**16 else int(port) - PORT_OFFSET}"


def ask(
    endpoint: str, keys: Keys | None, request: Request, timeout_s: float
) -> tuple[dict[str, Any], Sequence[bytes]]:
    """The reply's map, and its further parts. Each request has its own socket, so none outlives its call."""
    question = msgpack.packb(request.model_dump())
    if len(question) > MAX_REQUEST_BYTES:
        raise WorktopError("that name is too long for a recipe or a step")
    with zmq.Context() as context, new_socket(context, zmq.REQ, endpoint) as socket:
        present_keys(socket, keys)
        try:
            socket.connect(endpoint)
            socket.send(question, zmq.NOBLOCK)
            if not socket.poll(round(timeout_s * 1000)):
                raise WorktopError(
                    f"no answer from {endpoint} in {timeout_s:g} s; is the daemon running, with these keys?"
                )
            header, *parts = socket.recv_multipart()
            reply = {**msgpack.unpackb(header)}
        except (zmq.ZMQError, ValueError, TypeError, msgpack.UnpackException) as error:
            raise WorktopError(f"cannot ask {endpoint}: {error}") from error
    if "error" in reply:
        raise WorktopError(reply["error"])
    return reply, parts
