"""Plays a simulated meal live: frames onto the bus, and radio packets into a pseudo-terminal.

The WAX3 driver opens that terminal as if it were the receiver's port.
"""

import heapq
import os
import tty
from contextlib import suppress
from pathlib import Path

import cv2

from worktop.drivers.simulator.scene import Meal
from worktop.models.inputs import NS_PER_S, Frame, nanoseconds
from worktop.service.bus.payloads import frame_message
from worktop.service.supervisor.child import Child, run_child

_STALE_NS = nanoseconds(0.1)


def play(child: Child) -> None:
    """Arguments: `cook`, `take`, and `start_ns`, when the meal begins on the daemon's clock."""
    cv2.setNumThreads(1)
    cook, take, start_ns = (int(str(child.arguments[name])) for name in ("cook", "take", "start_ns"))
    meal = Meal(cook, take)
    meal.render(0)  # compiles the renderer
    receiver = _open_terminal(Path(child.config.receiver.port))
    frames = ((time_ns, b"") for time_ns in meal.frame_times_ns.tolist())
    for time_ns, packet in heapq.merge(frames, meal.radio()):
        child.report("running")
        late_ns = child.clock.now_ns() - start_ns - time_ns
        if child.stopping.wait(-late_ns / NS_PER_S):
            return
        if packet and late_ns < NS_PER_S:
            with suppress(BlockingIOError):  # like a receiver's, the buffer overflows if nobody reads
                os.write(receiver, packet)
        elif not packet and late_ns < _STALE_NS:
            child.publish(frame_message(Frame(start_ns + time_ns, meal.render(time_ns).picture)))
    while not child.stopping.wait(0.2):
        child.report("waiting", "the meal is over")


def _open_terminal(link: Path) -> int:
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    link.unlink(missing_ok=True)
    link.symlink_to(os.ttyname(theirs))
    return ours


if __name__ == "__main__":
    run_child(play)
