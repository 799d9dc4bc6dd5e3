from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.scenes import CAMERA, HEIGHT_M, SQUARE_M, UP, chessboard_view, table_depth_m
from worktop.models.calibration import surface
from worktop.models.calibration.lens import camera_matrix, find_corners, fit_lens
from worktop.models.errors import WorktopError
from worktop.models.rig import Camera, Lens

SIZE, BOARD = (640, 480), (9, 6)


@pytest.fixture(scope="module")
def cloud_m():
    return surface.point_cloud(table_depth_m(), Lens())


def test_ransac_ignores_a_box_and_holes(cloud_m):
    plane = surface.largest_plane(cloud_m)
    assert plane.up == pytest.approx(UP, abs=0.002)
    assert plane.height_m == pytest.approx(HEIGHT_M, abs=0.002)


@pytest.mark.parametrize("order", [1, -1])
def test_three_points_in_either_order(cloud_m, order):
    plane = surface.marked_plane(cloud_m, [(50, 50), (600, 60), (300, 440)][::order])
    assert plane.up == pytest.approx(UP, abs=0.01)


def test_a_fourth_point_on_the_table_agrees(cloud_m):
    plane = surface.marked_plane(cloud_m, [(50, 50), (600, 60), (300, 440), (60, 420)])
    assert plane.up == pytest.approx(UP, abs=0.01)


def test_depth_is_along_the_axis_at_the_middle_of_the_region():
    depth_m = surface.Plane(UP, HEIGHT_M).depth_m(Camera(region=(0, 0.75, 0.25, 1)), SIZE)
    patch = table_depth_m()[415:425, 75:85]
    assert depth_m == pytest.approx(patch[patch > 0].mean(), abs=0.002)


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ([(20, 20), (80, 80)], "three"),
        ([(20, 20), (80, 21), (600, 20)], "line"),
        ([(20, 20), (80, 80), (640, 20)], "outside"),
        ([(50, 50), (600, 60), (300, 440), (350, 240)], "one plane"),  # the last is on the box
    ],
)
def test_bad_marks_are_refused(cloud_m, marks, cause):
    with pytest.raises(WorktopError, match=cause):
        surface.marked_plane(cloud_m, marks)


def test_a_scene_with_no_plane_is_refused():
    with pytest.raises(WorktopError, match="covers only"):
        surface.largest_plane(np.random.default_rng(0).uniform(0, 1, (5000, 3)))
    with pytest.raises(WorktopError, match="no depth"):
        surface.largest_plane(surface.point_cloud(np.zeros((48, 64)), Lens()))


def test_a_lying_board_gives_the_plane():
    corners = find_corners(chessboard_view((0.3, 0, 0)), BOARD)
    plane = surface.board_plane(
        corners, BOARD, SQUARE_M, Lens(focal_px=(600, 600), centre_px=(330, 230)), SIZE
    )
    assert plane.up == pytest.approx([0, np.sin(0.3), -np.cos(0.3)], abs=0.01)
    assert plane.height_m == pytest.approx(0.6 * np.cos(0.3), abs=0.003)


def test_a_lens_scales_with_the_frame():
    lens = Lens(width_px=1280, focal_px=(1200, 1200), centre_px=(660.5, 460.5))
    assert camera_matrix(lens, SIZE) == pytest.approx(CAMERA)


def test_views_that_all_face_one_way_are_refused():
    views = [find_corners(chessboard_view((0, 0, 0), (x / 40, 0, 0.7)), BOARD) for x in range(5)]
    with pytest.raises(WorktopError, match="tilt"):
        fit_lens(views, BOARD, SIZE)


def test_real_views_agree_with_opencvs_published_calibration(needs):
    paths = sorted(Path("/usr/share/doc/opencv-doc/examples/data").glob("left[01]*.jpg"))
    needs(paths, "opencv-doc")
    fit = fit_lens([find_corners(cv2.imread(str(path)), BOARD) for path in paths], BOARD, SIZE)
    assert fit.lens.focal_px == pytest.approx((535.9, 535.9), rel=0.01)
    assert fit.lens.centre_px == pytest.approx((342.3, 235.6), abs=3)
    assert fit.lens.distortion[0] == pytest.approx(-0.266, abs=0.03)
    assert fit.error_px < 0.3


@pytest.mark.data
@pytest.mark.parametrize("name", ["desk1", "desk2"])
def test_on_a_real_desk_ransac_agrees_with_marked_points(data, name):
    depth_m = cv2.imread(str(data / f"kinect/{name}-depth.png"), cv2.IMREAD_UNCHANGED) / 5000
    cloud_m = surface.point_cloud(depth_m, Lens(focal_px=(520.9, 521), centre_px=(325.1, 249.7)))
    found = surface.largest_plane(cloud_m)
    marked = surface.marked_plane(cloud_m, [(110, 340), (480, 400), (395, 235)])
    assert np.degrees(np.arccos(found.up @ marked.up)) < 2
    assert found.height_m == pytest.approx(marked.height_m, abs=0.03)
