"""Random kills, freezes and unplugs: how soon posteriors return, and whether any was `ok` meanwhile."""

import os
import random
import signal
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from worktop.models.inputs import NS_PER_S, nanoseconds
from worktop.tools.bench.faults.finding import Finding
from worktop.tools.bench.faults.kitchen import Heard, Kitchen, running_kitchen, wait_for

LIMIT_S = 3
STALE_NS = nanoseconds(0.6)
"""A sensor is believed for 0.5 s after it was last heard, and an unplugging takes a moment to reach it."""
LATE_NS = nanoseconds(1)
FAULTS = (
    *((action, target) for action in ("kill", "freeze") for target in ("camera", "receiver", "fusion")),
    *(("unplug", target) for target in ("camera", "receiver", "both")),
)
_BATCH_NS = nanoseconds(0.2)
"""The first packet after an outage brings samples of the moments just before it, so those have data."""
_STATUS_LAG_NS = nanoseconds(0.1)


class Outage(NamedTuple):
    """A span in which the benchmark knows that a sensor gave nothing."""

    start_ns: int
    end_ns: int


def cause(kitchen: Kitchen, action: str, target: str, chance: random.Random) -> tuple[Outage, float]:
    """Also gives the seconds to the next good posterior: from the replugging, or from the kill or freeze."""
    now_ns = kitchen.clock.now_ns
    if action == "unplug":
        devices = [device for name, device in kitchen.devices.items() if target in (name, "both")]
        for device in devices:
            device.unplug()
        start_ns = now_ns()
        time.sleep(chance.uniform(0.3, 1.5))
        from_ns = end_ns = now_ns()
        for device in devices:
            device.plug()
    else:
        pid = wait_for(lambda: kitchen.status().processes[target].pid, f"the {target} process")
        deaths = [signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT]
        os.kill(pid, signal.SIGSTOP if action == "freeze" else chance.choice(deaths))  # nobody thaws it
        from_ns = start_ns = end_ns = now_ns()

        def replaced() -> bool:
            nonlocal end_ns
            asked_ns, process = now_ns(), kitchen.status().processes[target]
            back = process.pid != pid and process.state == "running"
            end_ns = end_ns if back else max(start_ns, asked_ns - _STATUS_LAG_NS)
            return back

        wait_for(replaced, f"a new {target} process")
    outage = Outage(start_ns, end_ns - _BATCH_NS * (target == "receiver"))
    return outage, (kitchen.first_ok(end_ns).arrival_ns - from_ns) / NS_PER_S


def count_stale(heard: Iterable[Heard], outages: Sequence[Outage]) -> int:
    """Results marked `ok` that came late, or that describe a moment well into an outage."""
    return sum(
        arrival_ns - activity.time_ns > LATE_NS
        or any(start_ns + STALE_NS < activity.time_ns < end_ns for start_ns, end_ns in outages)
        for arrival_ns, activity in heard
        if activity.status == "ok"
    )


def measure(count: int, seed: int, *, kinect: bool = False) -> list[Finding]:
    chance = random.Random(seed)
    faults = [FAULTS[index % len(FAULTS)] for index in range(count)]
    chance.shuffle(faults)
    outages, delays_s = [], defaultdict(list)
    with running_kitchen(kinect=kinect) as kitchen:
        for action, target in faults:
            time.sleep(chance.uniform(0, 0.2))
            outage, delay_s = cause(kitchen, action, target, chance)
            delays_s[action, target].append(delay_s)
            if target != "fusion":
                outages.append(outage)
    every_s = [delay_s for some in delays_s.values() for delay_s in some]
    return [
        Finding("faults", count),
        Finding("median return", median(every_s), "s"),
        *(
            Finding(f"slowest after {' '.join(fault)}", max(delays_s[fault]), "s")
            for fault in sorted(delays_s)
        ),
        Finding(f"returns later than {LIMIT_S} s", sum(delay_s > LIMIT_S for delay_s in every_s), limit=0),
        Finding("results", len(kitchen.heard)),
        Finding("results marked ok on stale data", count_stale(kitchen.heard, outages), limit=0),
    ]
