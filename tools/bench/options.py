"""Options that benchmarks share."""

from pathlib import Path
from typing import Annotated

import typer

from worktop.tools.cli.options import JobsOption

__all__ = ["DataOption", "JobsOption", "ScratchOption"]

DataOption = Annotated[Path, typer.Option(help="The folder of public data sets.")]
ScratchOption = Annotated[
    Path | None, typer.Option(help="Keep recordings and work here, to resume or reuse them.")
]
