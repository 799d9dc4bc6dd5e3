"""The `worktop` command."""

import importlib
import os
import sys

import typer

from worktop.models.errors import WorktopError

# Each module adds its commands in `register(app)`, and imports heavy libraries only inside them.
COMMAND_MODULES = (
    "demo",
    "setup",
    "daemon",
    "results",
    "recordings",
    "dashboard",
    "learning",
    "clips",
    "bench",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Live kitchen activity recognition from a camera and accelerometers in the utensils.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMAND_MODULES:
        importlib.import_module(f"{__name__}.{name}").register(app)
    return app


def main() -> None:
    try:
        build_app()(prog_name="worktop")
    except BrokenPipeError:  # as in `worktop predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except WorktopError as error:
        sys.exit(f"worktop: {error}")
    except OSError as error:
        sys.exit(f"worktop: {error.filename}: {error.strerror}" if error.filename else f"worktop: {error}")
    except ImportError as error:
        sys.exit(f"worktop: a library is missing or broken ({error}); install Worktop again")
