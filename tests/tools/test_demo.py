import re
import socket
from contextlib import ExitStack, suppress

from tests.support.cli import worktop


def test_the_demo_prints_its_dashboard_and_gives_way_to_a_running_daemon(tmp_path):
    with ExitStack() as stack:
        with suppress(OSError):  # or a daemon has it already
            stack.enter_context(socket.create_server(("127.0.0.1", 5570)))
        printed = worktop("demo", "--seconds", "0.5", "--no-browser", cwd=tmp_path).stdout
    assert re.search(r"^Dashboard: http://127\.0\.0\.1:\d+/#token=[\w-]{32}$", printed, re.MULTILINE)
    assert re.search(r"true \w+ +recognized \w+", printed)
    assert "Results are on ipc://" in printed
    assert not list(tmp_path.iterdir())


def test_a_live_simulation_refuses_what_it_cannot_do(tmp_path):
    (tmp_path / "worktop.toml").write_text("utensils.whisk = 99")
    assert "utensils.whisk" in worktop("simulate", "--live", ok=False, cwd=tmp_path).stderr
    assert "goes only with" in worktop("simulate", "--live", "--fps", "5", ok=False, cwd=tmp_path).stderr
