"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[Path | None, typer.Option("--config", "-c", help="The kitchen's TOML file.")]
ModelOption = Annotated[Path | None, typer.Option("--model", "-m", help="A model from `worktop train`.")]
ProfileOption = Annotated[str | None, typer.Option("--profile", help="`fast` (the default) or `thesis`.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
BrowserOption = Annotated[bool, typer.Option(help="Open the dashboard in a browser, if there is a display.")]
JobsOption = Annotated[int, typer.Option(min=0, max=1024, help="Processes to use; 0 is one for each core.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SETTING=VALUE", help="Change a setting, as in features.window_s=5."),
]
NewModelOption = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]
