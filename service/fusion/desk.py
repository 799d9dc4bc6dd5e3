"""Answers clients' requests, between two turns of fusion's loop."""

import time
from collections import Counter
from collections.abc import Callable

import msgpack
import zmq
from pydantic import ValidationError

from worktop.models.errors import WorktopError, explain
from worktop.service.bus.requests import MAX_REQUEST_BYTES, Request, requests_endpoint
from worktop.service.bus.results import Publisher
from worktop.service.bus.sensors import Socket, has_message
from worktop.service.bus.sockets import bind
from worktop.service.config import ResultsConfig

MAX_SHARE = 0.1
"""Of fusion's time, for each socket, however many requests there are."""
_QUEUE = 4

Answer = Callable[[Request, bool], list[bytes]]
"""Gives the reply's parts. It is told whether the asker has a listed key or is the daemon's own user."""


def bind_requests(publisher: Publisher, endpoint: str, *, secure: bool) -> Socket:
    socket = publisher.sibling(zmq.ROUTER, endpoint, secure=secure)
    socket.hwm, socket.maxmsgsize = _QUEUE, MAX_REQUEST_BYTES
    # With a domain, ZeroMQ refuses its oldest protocol, for which a web page's POST could pass.
    socket.zap_domain = b"*"
    bind(socket, endpoint, ", where requests go,")
    return socket


class Desk:
    def __init__(
        self, publisher: Publisher, config: ResultsConfig, private: str, answer: Answer, counts: Counter[str]
    ) -> None:
        self._answer, self._counts = answer, counts
        public = bind_requests(publisher, requests_endpoint(config.endpoint), secure=True)
        self._trusted = {
            public: bool(config.secret_key),
            bind_requests(publisher, private, secure=False): True,
        }
        self._due_s = dict.fromkeys(self._trusted, 0.0)

    def tend(self) -> None:
        """Call on every turn of the loop."""
        for socket, trusted in self._trusted.items():
            if time.monotonic() >= self._due_s[socket] and has_message(socket):
                began_s = time.thread_time()
                asker, *parts = socket.recv_multipart()
                socket.send_multipart([asker, b"", *self._reply(parts, trusted)], zmq.NOBLOCK)
                self._due_s[socket] = time.monotonic() + (time.thread_time() - began_s) / MAX_SHARE

    def _reply(self, parts: list[bytes], trusted: bool) -> list[bytes]:
        try:
            return self._answer(_request_of(parts), trusted)
        except WorktopError as error:
            self._counts["refused_requests"] += 1
            return [msgpack.packb({"error": str(error)})]


def _request_of(parts: list[bytes]) -> Request:
    try:
        _, question = parts
        return Request.model_validate(msgpack.unpackb(question))
    except ValidationError as error:
        raise WorktopError(f"not a request: {explain(error)}") from error
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise WorktopError("not a request: send one MessagePack map from a REQ socket") from error
