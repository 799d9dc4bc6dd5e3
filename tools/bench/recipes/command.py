"""`worktop bench recipes`."""

from pathlib import Path
from typing import Annotated

import typer


def recipes(
    data: Annotated[Path, typer.Option(help="The folder of public data sets, which holds `50salads`.")],
    jobs: Annotated[int, typer.Option(min=0, help="Processes to use; 0 is one for each core.")] = 0,
) -> None:
    """Count the salad recipe's false alerts on real cooks, and how often it reports a step cut out."""
    from worktop.service.supervisor.runtime import fresh_directory
    from worktop.tools.bench.recipes.salads import report
    from worktop.tools.bench.salads import real_salads
    from worktop.tools.learning.workshop import users_workshop

    with fresh_directory() as folder, users_workshop(jobs) as workshop:
        print(report(*real_salads(data, folder, workshop), workshop), end="")
