"""`worktop run` for a simulated kitchen, whose results must never be marked `live`."""

import sys
from pathlib import Path

from worktop.service.config import load_config
from worktop.service.supervisor.daemon import Daemon
from worktop.service.supervisor.foreground import serve
from worktop.service.supervisor.logs import log_to_stderr

if __name__ == "__main__":
    log_to_stderr()
    serve(Daemon(load_config(Path(sys.argv[1])), origin="simulated"))
