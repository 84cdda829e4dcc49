import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES
from fruit_core.depth import DepthImage
from fruit_core.errors import InputError
from fruit_core.frame_graph import FrameGraph
from fruit_core.lattice import corner_weights
from fruit_core.metrics import axis_error
from fruit_core.transforms import apply, frame_along, rigid, turns_about_z
from seed_perception.keypoints import KEYPOINTS, MIRRORED, project_turns, solve_poses

SIZE = np.array([[0.025, 0.025, 0.035]])
PINHOLE = Camera.centred(1280, 720, 800)
LENSES = [
    PINHOLE,
    Camera.centred(1280, 720, 2400),
    Camera(1280, 720, 800, 790, 650, 350, (0.0,) * 5),
    Camera(1280, 720, 800, 790, 650, 350, (-0.28, 0.09, 0.001, -0.002, -0.01)),
    Camera(1280, 720, 800, 790, 650, 350, (0.5, -2.6, 0.001, 0.0, 1.5, 0.4, -2.4, 1.4)),
    Camera(1280, 720, 600, 600, 650, 350, (0.03, -0.01, 0.002, 0.0), "equidistant"),
]


def vectors(limit):
    return st.tuples(*[st.floats(-limit, limit)] * 3).map(np.array)


rotations = vectors(np.pi).map(lambda turn: Rotation.from_rotvec(turn).as_matrix())


@given(rotations, st.sampled_from([0.0, 1e-9, 1e-6, 1.0]))
def test_frames_are_rotations_even_when_the_hint_is_parallel(rotation, offset):
    frame = frame_along(rotation[:, 2], rotation[:, 2] + offset * rotation[:, 1])
    np.testing.assert_allclose(frame.T @ frame, np.eye(3), atol=1e-6)
    np.testing.assert_allclose(frame[:, 2], rotation[:, 2], atol=1e-9)
    assert np.linalg.det(frame) > 0


@pytest.mark.parametrize("camera", LENSES)
def test_corner_pixels_back_project(camera):
    corners = np.array([[0.0, 0], [1279, 0], [0, 719], [1279, 719]])
    np.testing.assert_allclose(camera.project(camera.rays(corners)), corners, atol=0.02)


def test_a_fisheye_with_zero_coefficients_is_no_pinhole():
    fisheye = Camera(1000, 1000, 400, 400, 500, 500, (0.0,) * 4, "equidistant")
    assert fisheye.rays(np.array([900.0, 500]))[0] == pytest.approx(np.tan(1))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((np.zeros(9),), "K"),
        ((np.full(9, np.nan),), "K"),
        ((PINHOLE.K, [0.1], "double_sphere"), "double_sphere"),
        ((PINHOLE.K, [0.1, 0, 0]), "plumb_bob"),
    ],
)
def test_bad_cameras_are_refused_by_name(arguments, named):
    with pytest.raises(InputError, match=named):
        Camera.from_matrix(1280, 720, *arguments)


def test_intrinsics_follow_a_scaled_image_but_not_a_cropped_one():
    assert PINHOLE.resized(640, 360) == Camera.centred(640, 360, 400)
    with pytest.raises(InputError, match="aspect"):
        PINHOLE.resized(640, 480)


@given(rotations, vectors(0.2), st.floats(0.1, 2), st.sampled_from(LENSES))
def test_pnp_recovers_the_pose_through_any_lens(rotation, offset, distance, camera):
    truth = rigid(rotation, distance * (offset + (0, 0, 1)))
    pixels = camera.project(apply(truth, KEYPOINTS * SIZE))
    np.testing.assert_allclose(solve_poses(camera.rays(pixels[None]), SIZE)[0], truth, atol=2e-3)


def test_pnp_gives_a_positive_distance_or_nothing():
    rng = np.random.default_rng(0)
    tiny = PINHOLE.project(KEYPOINTS * SIZE + (0.1, 0, 2)) + rng.normal(0, 1, (200, 9, 2))
    distances = solve_poses(PINHOLE.rays(tiny), SIZE.repeat(200, 0))[:, 2, 3]
    assert ((distances > 1.5) & (distances < 2.6)).all()
    assert np.isnan(solve_poses(PINHOLE.rays(np.full((1, 9, 2), 50.0)), SIZE)[0, 2, 3])


@given(rotations, vectors(0.2))
def test_keypoints_ignore_spin_and_mirror_with_the_image(rotation, offset):
    def turns(T):
        return project_turns(PINHOLE, T[None], SIZE, np.array([True]))[0]

    T, mirror = rigid(rotation, offset + (0.0123, 0.0456, 0.6)), np.diag([-1.0, 1, 1, 1])
    np.testing.assert_allclose(turns(T @ rigid(turns_about_z(7)[2], np.zeros(3))), turns(T), atol=1e-3)
    flipped = turns(T)[0, MIRRORED] * (-1, 1) + (1279, 0)
    np.testing.assert_allclose(turns(mirror @ T @ mirror)[0], flipped, atol=1e-2)


def test_axis_error_ignores_spin_and_counts_a_flip():
    assert axis_error(np.eye(4), rigid(turns_about_z(5)[1], np.zeros(3))) == pytest.approx(0)
    assert axis_error(np.eye(4), np.diag([1.0, -1, -1, 1])) == pytest.approx(np.pi)


def test_lattice_weights_are_the_cubic_b_spline():
    weights = corner_weights(np.array([[0.5, 0.5, 0.5], [0, 0, 0], [-0.5, 0.2, 0.1]]))
    np.testing.assert_allclose(weights.sum(1), 1)
    assert weights[0, 7] == pytest.approx((5 / 6) ** 3)
    np.testing.assert_allclose(weights[1], 1 / 8)


@given(st.lists(st.floats(-0.3, 0.3), min_size=24, max_size=24))
def test_any_shape_fills_its_centred_box(lattice):
    vertices = CATEGORIES[0].mesh(np.array(lattice), SIZE[0]).vertices
    np.testing.assert_allclose([vertices.min(0), vertices.max(0)], [-SIZE[0] / 2, SIZE[0] / 2], atol=1e-12)


@given(rotations, rotations, vectors(1))
def test_frame_graph_joins_siblings(a, b, offset):
    graph, T_link_a, T_link_b = FrameGraph(), rigid(a, offset), rigid(b, -offset)
    graph.set("link", "a", T_link_a)
    graph.set("link", "b", T_link_b)
    graph.set("loop", "loop", np.eye(4))
    np.testing.assert_allclose(T_link_a @ graph.lookup("a", "b"), T_link_b, atol=1e-9)
    assert graph.lookup("a", "loop") is None


def test_registration_moves_near_things_further():
    metres = np.full((576, 640), 1.0, np.float32)
    metres[268:308, 300:340] = 0.3
    moved = DepthImage(metres, Camera.centred(640, 576, 500)).registered(rigid(np.eye(3), [0.05, 0, 0]))
    np.testing.assert_allclose(moved.at(np.array([[0.05, 0, 0.3], [0, 0.1, 1], [-0.02, 0, 0.3]])), [0.3, 1, 1])
