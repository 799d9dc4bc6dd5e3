"""`demo` and `simulate`: the simulated kitchen, live or as recordings."""

from pathlib import Path
from typing import Annotated

import typer

from worktop.tools.cli.options import ForceOption

CookOption = Annotated[int, typer.Option("--cook", "--seed", min=0, help="Fixes the cook's style.")]
TakeOption = Annotated[int, typer.Option(min=0, help="Fixes the order and length of the steps.")]


def register(app: typer.Typer) -> None:
    app.command()(demo)
    app.command()(simulate)


def demo(
    seconds: Annotated[
        float | None, typer.Option(min=0, help="Stop after this long, not after the meal.")
    ] = None,
    cook: CookOption = 100,
    take: TakeOption = 1,
) -> None:
    """Recognize a simulated cook, live, beside the truth. Needs no hardware."""
    from worktop.tools.demo.live import run_demo

    run_demo(cook, take, seconds)


def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", help="The recording to write.")],
    cook: CookOption = 1,
    take: TakeOption = 1,
    pace: Annotated[float, typer.Option(help="2 makes every step twice as long.")] = 1,
    width: Annotated[int, typer.Option(help="Of the frames, in pixels.")] = 640,
    fps: Annotated[float, typer.Option(help="Frames a second.")] = 30,
    camera: Annotated[bool, typer.Option(help="Include video.")] = True,
    accelerometers: Annotated[bool, typer.Option(help="Include the utensils' sensors.")] = True,
    depth: Annotated[bool, typer.Option(help="Include depth.")] = False,
    force: ForceOption = False,
) -> None:
    """Write a simulated meal as a recording, with its true labels and locations."""
    from worktop.drivers.simulator import Meal
    from worktop.models.errors import WorktopError
    from worktop.service.files import check_output
    from worktop.service.recordings import Compression
    from worktop.tools.simulation import RIG, record_scene

    if not (camera or accelerometers):
        raise WorktopError("nothing to simulate without a camera or accelerometers")
    check_output(output, force=force)
    meal = Meal(cook, take, width_px=width, frame_rate_hz=fps, pace=pace)
    rig = RIG.model_copy(
        update={"camera": RIG.camera if camera else None, "utensils": RIG.utensils * accelerometers}
    )
    record_scene(
        meal, output, subject=f"cook-{cook}", compression=Compression(depth=depth), rig=rig, force=force
    )
    print(f"{output}: {meal.duration_s:.0f} s of simulated cook {cook}")
