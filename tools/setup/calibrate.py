"""`worktop calibrate`: measures the lens or the surface, and writes it into the configuration."""

import math
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import typer

from worktop.models.arrays import Bools, Floats, Picture
from worktop.models.calibration import surface
from worktop.models.calibration.lens import Size, find_corners, fit_lens
from worktop.models.errors import WorktopError
from worktop.models.rig import Camera
from worktop.service.config import load_config
from worktop.service.files import check_output, new_file
from worktop.tools.setup import views
from worktop.tools.setup.config_file import update_config
from worktop.tools.setup.picture import draw_lens, draw_region, draw_surface, size_of

_SCENE_S = 10


class Calibration:
    def __init__(self, config_path: Path, files: Sequence[Path], output: Path | None, *, force: bool) -> None:
        self._config_path, self._files, self._force = config_path, files, force
        self._config = load_config(config_path)
        if self._config.camera is None:
            raise WorktopError(f"{config_path} has no [camera] table, so there is nothing to calibrate")
        self._camera = self._config.camera.geometry()
        numbered = (config_path.with_name(f"calibration-{number}.png") for number in count(1))
        self._output = output or next(path for path in numbered if not path.exists())
        if self._output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise WorktopError(f"{self._output}: name a .png or .jpg file")
        check_output(self._output, force=force)
        self._has_images = views.are_images(files)

    def lens(self, board: Size, timeout_s: float) -> None:
        if self._has_images:
            picture, corners = views.boards_in_files(self._files, board, typer.echo)
        else:
            if not self._files:
                typer.echo("Hold the board still in each part of the picture, tilted a new way each time.")
            frames = views.moving_pictures(self._config, next(iter(self._files), None), timeout_s)
            picture, corners = views.boards_in_motion(frames, board, typer.echo)
        fit = fit_lens(corners, board, size_of(picture))
        typer.echo(f"The lens fits {len(corners)} views to {fit.error_px:.2f} px.")
        self._finish(draw_lens(picture, fit.lens, corners), {"lens": fit.lens.model_dump(mode="json")})
        typer.echo("The surface's measurements depend on the lens: take them next.")

    def surface(
        self,
        *,
        region: Sequence[float] | None,
        marks_px: Sequence[tuple[int, int]],
        depth: tuple[Path, float] | None,
        lying_board: tuple[Size, float] | None,
    ) -> None:
        """`depth` is an image and its units to a metre; `lying_board` has the side of a square in metres."""
        picture, depth_m = self._scene(depth)
        size = size_of(picture)
        changes: dict[str, Any] = {"region": _as_shares(region, size)} if region else {}
        camera = self._camera.model_copy(update=changes)
        if changes and depth_m is None and not lying_board and not marks_px:
            typer.echo("There is no depth, so only the region is set.")
            self._finish(draw_region(picture, camera, ()), changes)
            return
        try:
            if lying_board:
                plane, on_surface = _from_board(picture, camera, *lying_board)
            else:
                plane, on_surface = _from_depth(depth_m, camera, marks_px)
            changes |= {"depth_m": round(plane.depth_m(camera, size), 3), "up": plane.up.round(4).tolist()}
        except WorktopError as error:
            self._save(draw_region(picture, camera, marks_px))
            raise WorktopError(f"{error}. {self._output} shows what the camera sees") from error
        tilt = math.degrees(math.acos(min(1, -plane.up[2])))
        typer.echo(f"The camera is {plane.height_m:.2f} m above the surface, {tilt:.0f}° from straight down.")
        camera = camera.model_copy(update=changes)
        self._finish(draw_region(draw_surface(picture, camera, on_surface), camera, marks_px), changes)

    def _scene(self, depth: tuple[Path, float] | None) -> tuple[Picture, Floats | None]:
        if len(self._files) > 1:
            raise WorktopError("the surface is measured in one picture; give its depth with --depth")
        if self._has_images:
            picture = views.read_image(self._files[0])
            return picture, views.read_depth_m(*depth, picture) if depth else None
        if depth:
            raise WorktopError("--depth goes with a colour image of the same scene")
        return views.still_scene(views.moving_pictures(self._config, next(iter(self._files), None), _SCENE_S))

    def _save(self, picture: Picture) -> None:
        with new_file(self._output, force=self._force) as partial:
            partial.write_bytes(cv2.imencode(self._output.suffix, picture)[1].tobytes())

    def _finish(self, picture: Picture, changes: dict[str, Any]) -> None:
        self._save(picture)
        for key, value in changes.get("lens", changes).items():
            typer.echo(f"  {key} = {value}")
        update_config(self._config_path, {"camera": changes})
        typer.echo(f"Updated {self._config_path}; a running daemon needs a restart. Check {self._output}.")


def _as_shares(region: Sequence[float], size: Size) -> list[float]:
    shares = np.divide(region, 1 if max(region) <= 1 else size * 2).round(4)
    if not ((shares[:2] >= 0) & (shares[:2] < shares[2:]) & (shares[2:] <= 1)).all():
        raise WorktopError(f"--region must be LEFT,TOP,RIGHT,BOTTOM within the picture, {size[0]}×{size[1]}")
    return [float(share) for share in shares]


def _from_depth(
    depth_m: Floats | None, camera: Camera, marks_px: Sequence[tuple[int, int]]
) -> tuple[surface.Plane, Bools]:
    if depth_m is None:
        raise WorktopError(
            "there is no depth; lay a chessboard on the surface, and add --chessboard and --square-mm"
        )
    cloud_m = surface.point_cloud(depth_m, camera.lens)
    left, top, right, bottom = surface.region_box(camera, (depth_m.shape[1], depth_m.shape[0]))
    inside_m = cloud_m[top:bottom, left:right]
    plane = surface.marked_plane(cloud_m, marks_px) if marks_px else surface.largest_plane(inside_m)
    return plane, plane.holds(cloud_m)


def _from_board(
    picture: Picture, camera: Camera, board: Size, square_m: float
) -> tuple[surface.Plane, Bools]:
    corners = find_corners(picture, board)
    if corners is None:
        raise WorktopError(f"no whole board of {board[0]}×{board[1]} inner corners is in view")
    covered = np.zeros(picture.shape[:2], np.uint8)
    cv2.fillConvexPoly(covered, cv2.convexHull(corners.astype(np.int32)), (1,))
    return surface.board_plane(corners, board, square_m, camera.lens, size_of(picture)), covered > 0
