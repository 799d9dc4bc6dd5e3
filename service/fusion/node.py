"""The fusion process: the sockets and the clock around `Fusion`."""

import time
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path

import zmq

from worktop.models.inputs import NS_PER_S, nanoseconds
from worktop.models.results import Sensing
from worktop.service.bus import sensors
from worktop.service.bus.payloads import tracks_message
from worktop.service.bus.results import Keyring, Publisher, RequestServer
from worktop.service.bus.wire import Stamper, decode, encode
from worktop.service.child import Child, Launch
from worktop.service.clock import Clock
from worktop.service.fusion.core import Fusion
from worktop.service.fusion.health import HealthTracker
from worktop.service.fusion.live import Live, send
from worktop.service.fusion.predict import replay_fusion
from worktop.service.fusion.reload import ModelLoader, preload_model
from worktop.service.fusion.state import StateFile
from worktop.service.messages import End, FrameMessage, Kept, Loss, Message, Result
from worktop.service.recipes.monitor import configured_monitor
from worktop.service.recipes.recipe import kept_recipes
from worktop.service.recordings import Recording

MAX_WAITING_FRAMES = 7
"""The camera's driver releases six at once when a still picture changes."""
MAX_FRAME_WAIT_NS = nanoseconds(0.5)
MAX_WAIT_NS = nanoseconds(60)
"""Any other message is worked through, unless it has waited this long."""
MAX_LAG_NS = nanoseconds(0.7)
"""While its input is further behind the clock than this, fusion is working through a backlog."""
MAX_TRACKS_HZ = 15

MAX_CATCH_UP_NS = nanoseconds(5)
"""How long fusion may take over what has queued up while it first started."""

_POLL_MS = 150  # longer than from one heartbeat to the next, which saves a waking
_BATCH = 100
_DRAIN_S = 1
_STATE = "state.json"
_LOSSES = {
    "malformed_messages": Loss("message", "invalid"),
    "refused_stamps": Loss("stamp", "invalid"),
    "wild_stamps": Loss("stamp", "invalid"),
    "refused_frames": Loss("frame", "invalid"),
    "refused_samples": Loss("samples", "invalid"),
    "refused_values": Loss("values", "invalid"),
    "samples_of_unknown_utensils": Loss("samples", "invalid"),
    "values_of_unknown_streams": Loss("values", "invalid"),
}
"""Those of `Health.counts` that are inputs which could not be used."""


class InputQueue:
    """The hub's deliveries, in their order. Under overload the oldest frames go, and nothing else."""

    def __init__(
        self, socket: sensors.Socket, gaps: sensors.GapCounter, clock: Clock, counts: Counter[str]
    ) -> None:
        self.losses: Counter[Loss] = Counter()
        """Messages that the hub passed on, and that fusion did not work on."""
        self._socket, self._gaps, self._clock, self._counts = socket, gaps, clock, counts
        self._waiting: deque[sensors.Delivery] = deque()
        self._patient_until_ns = self._starting_until_ns = 0

    def catch_up(self, *, recorded: bool) -> None:
        """Allow for the backlog of the daemon's start, for a while.

        If it is recorded, no frame is dropped, so that this run is what a replay will give. If not, what is
        dropped is counted apart, and raises no alert: the kitchen is simply watched from a moment later.
        """
        until_ns = self._clock.now_ns() + MAX_CATCH_UP_NS
        self._patient_until_ns, self._starting_until_ns = (until_ns, 0) if recorded else (0, until_ns)

    def take(self) -> list[Message]:
        """The next messages, after a short wait for one. They end at a frame, so that turns are short."""
        if self._waiting or self._socket.poll(_POLL_MS):
            while len(self._waiting) < _BATCH and sensors.has_message(self._socket):
                self._waiting.append(sensors.decode_tap(sensors.receive(self._socket)))
        now_ns, taken, delivery = self._clock.now_ns(), [], None
        frames = sum(map(_is_frame, self._waiting))
        while self._waiting:
            delivery = self._waiting.popleft()
            is_frame, waited_ns = _is_frame(delivery), now_ns - delivery.arrival_ns
            self._count(*self._gaps.update(delivery))
            crowded = is_frame and (frames > MAX_WAITING_FRAMES or waited_ns > MAX_FRAME_WAIT_NS)
            if (crowded and now_ns > self._patient_until_ns) or waited_ns > MAX_WAIT_NS:
                self._count(Counter([Loss(delivery.parts[0].decode(), "overload")]), Counter())
                frames -= is_frame
            else:
                taken.append(decode(delivery.parts))
                if is_frame:
                    break
        if delivery:
            self._gaps.save(delivery)
        return taken

    def _count(self, missed: Counter[Loss], upstream: Counter[Loss]) -> None:
        if missed and self._clock.now_ns() < self._starting_until_ns:
            self._counts["skipped_at_start"] += missed.total()
            missed = Counter()
        for loss, count in missed.items():
            self.losses[loss] += count
            self._counts["dropped_frames" if loss.what == FrameMessage.topic else "dropped_messages"] += count
        for loss, count in upstream.items():
            if loss.cause == "invalid":  # the rest are drivers' own, and they count them
                self._counts["malformed_messages" if loss.what == "message" else "refused_stamps"] += count


def _is_frame(delivery: sensors.Delivery) -> bool:
    return delivery.parts[0] == b"frame"


class BacklogFilter:
    """Keeps what is worked out late, after a restart or a stall, from passing for news."""

    def __init__(self, clock: Clock, counts: Counter[str]) -> None:
        self.behind = False
        self._clock, self._counts = clock, counts
        self._reached_ns: int | None = None
        self._has_been_current = False

    def update(self, message: Message) -> None:
        """Note the next input. The results that it completes are as late as the input before it."""
        before_ns = message.time_ns if self._reached_ns is None else self._reached_ns
        self._reached_ns = max(before_ns, message.time_ns)
        self.behind = self._clock.now_ns() - before_ns > MAX_LAG_NS

    def filter(self, results: list[Result]) -> list[Result]:
        """While `behind`, mark changes `caught_up`, and withhold what describes the present.

        Every start has a backlog, so only falling behind afterwards is counted as a fault.
        """
        if not self.behind:
            self._has_been_current |= bool(results)
            return results
        kept: list[Result] = [
            r.model_copy(update={"caught_up": True}) for r in results if isinstance(r, Kept)
        ]
        if self._has_been_current:
            self._counts["withheld_results"] += len(results) - len(kept)
        return kept


class TrackFeed:
    """Shows the localizer's tracks to the dashboard, at no cost while nobody looks."""

    def __init__(self, endpoints: sensors.Endpoints, stamper: Stamper) -> None:
        self._outlet, self._stamp = sensors.Outlet(sensors.TRACKS_QUEUE, endpoints.tracks), stamper
        self._slot: int | None = None

    def offer(self, sensing: Sensing | None) -> None:
        """Send these tracks, unless the last ones were sent too recently."""
        if sensing and (slot := sensing.time_ns * MAX_TRACKS_HZ // NS_PER_S) != self._slot:
            self._slot = slot
            self._outlet.poll()
            if self._outlet.watched:
                sensors.offer(self._outlet.socket, encode(self._stamp(tracks_message(sensing))))


def preload(launch: Launch) -> None:
    """Do the slow part of a live start once, so that a restart takes a moment."""
    Keyring.of(launch.config.results)  # refuse before the slow start, not after it
    preload_model(launch)


def serve(child: Child) -> None:
    """Run fusion until the process is stopped, or its replay ends."""
    (_serve_replay if child.origin == "replay" else _serve_live)(child)


def _serve_live(child: Child) -> None:
    config, loader, stamper = child.config, ModelLoader(child), Stamper(child.origin)
    # A simulated meal must never pass for the progress of a real one.
    state = StateFile(
        child.state_path(_STATE if child.origin == "live" else f"{child.origin}.{_STATE}"), child.directory
    )
    batteries = HealthTracker(child.rig.streams, config.receiver.suspect_after_meals, state.saved)
    recipes = configured_monitor(
        config, child.rig, state.saved.recipes, kept_recipes(config, child.directory)
    )
    with Publisher(config.results) as publisher:
        fusion = Fusion(child.rig, loader.load(), stamper, batteries, recipes)
        if loader.fell_back:
            fusion.alerts["model"] = f"{config.model} cannot be loaded; the last good model goes on"
        live, tracks = Live(child, fusion, state, publisher, stamper), TrackFeed(child.endpoints, stamper)
        requests = RequestServer(
            publisher, config.results, child.endpoints.control, live.answer, fusion.counts
        )
        checkpoint = child.directory / "fusion.checkpoint"
        is_first = not checkpoint.exists()
        inputs = InputQueue(
            sensors.connected(zmq.PULL, sensors.CONSUMER_QUEUE, child.endpoints.fusion),
            sensors.GapCounter(checkpoint),
            child.clock,
            fusion.counts,
        )
        if is_first:
            inputs.catch_up(recorded=config.recording.enabled or bool(child.arguments.get("output")))
        backlog, picture, health = BacklogFilter(child.clock, fusion.counts), None, None

        def step() -> bool:
            for message in (messages := inputs.take()):
                backlog.update(message)
                if item := fusion.input_of(message):
                    live.publish(backlog.filter(fusion.push(item)))
            return bool(messages)

        while not child.stopping.is_set():
            if child.health is not health or backlog.behind:
                health = child.health
                child.losses = inputs.losses + _unusable(health.counts if health else {})
            child.report("running")
            loader.poll(fusion)
            requests.poll()
            state.poll(fusion.alerts)
            if picture != fusion.picture:
                picture = fusion.picture
                sensors.ask_hub(child.endpoints, **picture._asdict())
            step()
            tracks.offer(fusion.sensing)
        deadline_s = time.monotonic() + _DRAIN_S
        while step() and time.monotonic() < deadline_s:
            pass  # to end where the recording does
        live.publish(fusion.finish())
        state.close()


def _unusable(counts: dict[str, int]) -> Counter[Loss]:
    losses = Counter[Loss]()
    for name, loss in _LOSSES.items():
        losses[loss] += counts.get(name, 0)
    return losses


def _serve_replay(child: Child) -> None:
    """Everything comes through one small queue, so a slow subscriber slows the driver and loses nothing."""

    def keep_waiting() -> bool:
        child.report("running")
        return not child.stopping.is_set()

    recording, profile = Recording(Path(str(child.arguments["recording"]))), child.arguments.get("profile")
    with Publisher(child.config.results, lossless=True, keep_waiting=keep_waiting) as publisher:
        fusion = replay_fusion(recording, child.rig, child.config, str(profile) if profile else None)
        publisher.wait_for(int(str(child.arguments["subscribers"])))
        video = sensors.bind_video(child.endpoints)
        while keep_waiting():
            if not video.poll(_POLL_MS):
                continue
            message = decode(video.recv_multipart())
            if isinstance(message, End):
                _publish(fusion.finish() if message.complete else [], publisher, child)
                publisher.end(message)
                return
            if item := fusion.input_of(message):
                _publish(fusion.push(item), publisher, child)
        _publish(fusion.finish(), publisher, child)


def _publish(results: Iterable[Result], publisher: Publisher, child: Child) -> None:
    for result in results:
        send(result, publisher, child)
