"""`bench` and its commands."""

import importlib

import typer

from worktop.tools.bench.speed.command import speed

_BENCHMARKS = ("flow", "localization", "recognition", "recipes", "thesis", "mkl", "faults")


def register(app: typer.Typer) -> None:
    benchmarks = typer.Typer(rich_markup_mode=None)
    benchmarks.callback(invoke_without_command=True)(speed)
    for name in _BENCHMARKS:
        benchmarks.command()(getattr(importlib.import_module(f"worktop.tools.bench.{name}.command"), name))
    app.add_typer(benchmarks, name="bench")
