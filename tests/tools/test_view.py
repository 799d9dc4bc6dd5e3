from rich.console import Console

from tests.support.results import activity, event, health
from worktop.service import Activity
from worktop.tools.view import Board


def drawn(*results):
    board, console = Board(), Console(width=80, color_system=None)
    for result in results:
        board.add(result)
    with console.capture() as capture:
        console.print(board)
    return capture.get()


def test_names_stay_text():
    screen = drawn(activity(0, "[/bold]\x1b[2J"), health(alerts=["[red]flat"]), event(1_500_000_000))
    assert "[/bold]?[2J" in screen
    assert "[red]flat" in screen
    assert "1.5 s  started cut" in screen


def test_not_seeing_is_not_shown_as_doing_nothing():
    blind = Activity(time_ns=0, label=None, posterior=None, status="unavailable", moving=False)
    assert drawn(activity(0), blind).split() == ["0.0", "s", "live", "cannot", "tell", "unavailable"]
