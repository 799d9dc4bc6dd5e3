"""Draws bodies in 3D, with a depth buffer, shadows and motion blur."""

from collections.abc import Sequence

import cv2
import numpy as np

from worktop.drivers.simulator.camera import raster
from worktop.drivers.simulator.camera.meshes import PATTERNS, Mesh, patterns
from worktop.drivers.simulator.camera.optics import Pinhole
from worktop.drivers.simulator.motion import rotations
from worktop.models.arrays import Bools, Floats, Picture

_SHADOW_BLUR_M = 0.012
_SHADOW_DEPTH = 60
"""How much light a full shadow takes, out of 255."""


class Renderer:
    def __init__(self, pinhole: Pinhole, meshes: Sequence[Mesh], backdrop: tuple[Picture, Floats]) -> None:
        self._pinhole = pinhole
        self._middle = pinhole.project(np.zeros((1, 3)))[0]
        self._model = _join(meshes)
        self._backdrop = backdrop[0].view(np.uint32)[..., 0], backdrop[1]
        self._still = b"", self._backdrop

    def render(self, poses: Floats, moving: Bools) -> tuple[Picture, Floats]:
        """The picture and depth in metres, from (2, bodies, 6) poses as the shutter opens and closes.

        Bodies that are not `moving` are drawn once, and kept until they change.
        """
        width, height, focal_px, above_m = self._pinhole
        placed = np.ascontiguousarray(rotations(poses)), np.ascontiguousarray(poses[..., :3])
        smears = np.zeros((-(-height // raster.BLOCK), -(-width // raster.BLOCK), 3), np.float32)

        def drawn(chosen: Bools, over: tuple[raster.Pixels, Floats]) -> tuple[raster.Pixels, Floats]:
            bodies, layer = np.flatnonzero(chosen), (over[0].copy(), over[1].copy())
            seen = raster.project(self._model, bodies, *placed, self._middle, focal_px, above_m)
            raster.draw(self._model, bodies, seen, *layer, smears)
            return layer

        key, still = self._still
        if key != (wanted := moving.tobytes() + poses[0, ~moving].tobytes()):
            self._still = _, still = wanted, drawn(~moving, self._backdrop)
        pixels, depth_m = drawn(moving, still)
        raster.darken(pixels, depth_m, self._shadows(depth_m), above_m)
        blurred = pixels.copy()
        raster.smear(pixels, smears, blurred)
        picture = cv2.cvtColor(blurred.view(np.uint8).reshape(height, width, 4), cv2.COLOR_BGRA2BGR)
        return np.asarray(picture, np.uint8), depth_m

    def _shadows(self, depth_m: Floats) -> Picture:
        width, height, focal_px, above_m = self._pinhole
        cells = np.zeros((height // raster.SHADOW_CELL, width // raster.SHADOW_CELL), np.float32)
        raster.cast_shadows(depth_m, focal_px, above_m, cells)
        blur_cells = _SHADOW_BLUR_M * focal_px / above_m / raster.SHADOW_CELL
        soft = cv2.GaussianBlur(np.minimum(cells, 1), (0, 0), blur_cells)
        return np.asarray(
            cv2.resize(cv2.convertScaleAbs(soft, alpha=_SHADOW_DEPTH), (width, height)), np.uint8
        )


def _join(meshes: Sequence[Mesh]) -> raster.Model:
    materials = list(dict.fromkeys(part.material for mesh in meshes for part in mesh.parts))
    vertices, triangles, starts = [], [], [(0, 0)]
    for mesh in meshes:
        vertex, triangle = starts[-1]
        for part in mesh.parts:
            gloss = np.full(len(part.points), part.material.gloss)
            look = PATTERNS.index(part.material.pattern), materials.index(part.material)
            vertices.append(np.column_stack([part.points, part.normals, part.texels, gloss]))
            triangles.append(
                np.column_stack([part.triangles + vertex, np.tile(look, (len(part.triangles), 1))])
            )
            vertex, triangle = vertex + len(part.points), triangle + len(part.triangles)
        starts.append((vertex, triangle))
    ramps = np.array([np.linspace((*m.dark, 0), (*m.light, 0), 256) for m in materials])
    return raster.Model(
        np.concatenate(vertices).astype(np.float32),
        np.concatenate(triangles).astype(np.uint32),
        np.array(starts),
        patterns(),
        np.ascontiguousarray(ramps.clip(0, 255).astype(np.uint8).view(np.uint32)[..., 0]),
    )
