"""The dashboard's process. Until a browser first calls, it is a listening socket and no more."""

import select

from worktop.service.dashboard.link import Link, listen
from worktop.service.supervisor.child import Child, run_child

_TURN_S = 0.4


def attend(child: Child) -> None:
    listener, link = listen(child.config.dashboard.port, Link.kept_in(child.directory))
    link.keep_in(child.directory)
    detail = "`worktop dashboard` opens it"
    while not child.stopping.is_set():
        child.report("running", detail)
        if select.select([listener], [], [], _TURN_S)[0]:
            break
    else:
        return

    from worktop.service.dashboard.server import serving

    with serving(listener, link, child.config, child.config.recording.directory, child) as thread:
        while not child.stopping.wait(_TURN_S):
            if not thread.is_alive():
                raise RuntimeError("the web server has stopped")
            child.report("running", detail)


if __name__ == "__main__":
    run_child(attend)
