"""Shows the localizer's tracks to the dashboard, at no cost while nobody looks."""

from worktop.models.inputs import NS_PER_S
from worktop.models.results import Sensing
from worktop.service.bus import sensors
from worktop.service.bus.payloads import tracks_message
from worktop.service.bus.wire import Stamper, encode

MAX_RATE_HZ = 15


class TrackFeed:
    def __init__(self, endpoints: sensors.Endpoints, stamper: Stamper) -> None:
        self._outlet, self._stamp = sensors.bind_tracks(endpoints), stamper
        self._slot: int | None = None

    def offer(self, sensing: Sensing | None) -> None:
        if sensing and (slot := sensing.time_ns * MAX_RATE_HZ // NS_PER_S) != self._slot:
            self._slot = slot
            if self._outlet.watched:
                self._outlet.offer(encode(self._stamp(tracks_message(sensing))))
