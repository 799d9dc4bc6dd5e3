"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[Path | None, typer.Option("--config", "-c", help="The kitchen's TOML file.")]
ModelOption = Annotated[Path | None, typer.Option("--model", "-m", help="A model from `worktop train`.")]
ProfileOption = Annotated[str | None, typer.Option("--profile", help="`fast` (the default) or `thesis`.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
