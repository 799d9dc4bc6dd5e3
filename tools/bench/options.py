"""Options that benchmarks share."""

from pathlib import Path
from typing import Annotated

import typer

DataOption = Annotated[Path, typer.Option(help="The folder of public data sets.")]
JobsOption = Annotated[int, typer.Option(min=0, help="Processes to use; 0 is one for each core.")]
ScratchOption = Annotated[
    Path | None, typer.Option(help="Keep recordings and work here, to resume or reuse them.")
]
