import json
from dataclasses import replace
from itertools import pairwise, permutations, product

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist, pdist

from capture_rig import listed_joints
from franka_arm.collision import CollisionModel
from franka_arm.kinematics import flange_pose
from franka_arm.shapes import Box
from franka_arm.timing import Dynamics, straight_durations
from franka_arm.workcell import DEFAULT_MOUNT, Workcell
from fruit_core.transforms import from_quaternion, unit
from pear_capture.calibration import Calibration
from pear_capture.cli import main
from pear_capture.plan import Plan
from pear_capture.planning import make_plan
from pear_capture.tour import short_tour
from pear_capture.viewpoints import CENTRE, Viewpoint, spheres


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    assert main(["plan", "--json", str(folder / "plan.json"), "--picture", str(folder / "plan.png")]) == 0
    return folder


def assert_faces(poses, centre):
    assert np.allclose(poses[:, :3, 2], unit(np.subtract(centre, poses[:, :3, 3])), atol=1e-5)


def test_default_plan_has_90_distinct_free_views_on_the_three_spheres(folder):
    report = json.loads((folder / "plan.json").read_text())
    poses, joints = (np.array([view[key] for view in report["views"]]) for key in ("T_base_camera", "joints"))
    assert report["centre"] == [0.8, 0, 0] and all(view["reachable"] for view in report["views"])
    radii, counts = np.unique(np.linalg.norm(poses[:, :3, 3] - CENTRE, axis=1).round(5), return_counts=True)
    assert radii.tolist() == [0.5, 0.6, 0.7] and counts.tolist() == [30, 30, 30]
    assert_faces(poses, CENTRE)
    assert np.allclose(flange_pose(joints) @ DEFAULT_MOUNT, poses)
    assert CollisionModel(Workcell()).is_free(joints).all()
    assert pdist(poses[:, :3, 3]).min() > 0.01
    assert np.asarray(Image.open(folder / "plan.png")).std() > 10


def test_only_the_unreachable_views_move_and_not_far(folder):
    plan = Plan.read(folder / "plan.json")
    assert {view.wanted for view in plan.views} == set(spheres())
    assert np.allclose(
        [view.viewpoint.position(plan.centre) for view in plan.views], plan.camera_poses[:, :3, 3], 0, 1e-5
    )
    moved = [view for view in plan.views if view.moved]
    assert sorted((view.wanted.radius, view.wanted.azimuth) for view in moved) == [(0.6, 0), (0.7, 0)]
    assert max(view.wanted.angle_to(view.viewpoint) for view in moved) < np.radians(12)
    assert np.median(np.abs(plan.rolls)) < np.radians(40)


def test_tour_takes_under_half_the_time_of_the_listed_order(folder):
    plan = Plan.read(folder / "plan.json")
    trips = (np.vstack([plan.park, joints, plan.park]) for joints in (plan.joints, listed_joints(plan)))
    toured, listed = (straight_durations(trip[1:], trip[:-1], Dynamics()).sum() for trip in trips)
    assert toured < listed / 2


def test_tour_search_finds_the_optimum_of_a_small_problem():
    sets = [np.zeros((1, 2)), *np.random.default_rng(0).normal(size=(5, 2, 2))]
    order, stops = short_tour(sets, cdist)

    def length(points):
        return sum(np.hypot(*(a - b)) for a, b in pairwise([*points, points[0]]))

    best = min(length([sets[0][0], *rows]) for others in permutations(sets[1:]) for rows in product(*others))
    assert sorted(order) == list(range(6)) and all(
        stop in sets[index] for index, stop in zip(order, stops, strict=True)
    )
    assert length(stops) == pytest.approx(best)


@pytest.mark.parametrize("count", [1, 7, 90, 100, 108])
def test_any_count_of_views(count):
    assert len(set(spheres(count))) == count


def test_108_views_are_the_papers_eleven_azimuths():
    lowest = [view.azimuth for view in spheres(108) if view.radius == 0.5 and view.elevation < 0.3]
    assert np.allclose(np.degrees(lowest), np.arange(-40, 41, 8))


def test_own_mount_and_centre(tmp_path, capsys):
    mount = DEFAULT_MOUNT @ from_quaternion([0.17, 0, 0, 0.98], [0, -0.02, 0])
    Calibration(mount, simulated=True).write(tmp_path / "mount.json")
    options = ["--calibration", str(tmp_path / "mount.json"), "--centre", "0.5,0.5,0", "--views", "3"]
    assert main(["plan", *options, "--json", str(tmp_path / "plan.json")]) == 0
    plan = Plan.read(tmp_path / "plan.json")
    assert_faces(flange_pose(plan.joints) @ mount, [0.5, 0.5, 0])
    assert plan.simulated and "keep_out" in capsys.readouterr().out


def test_a_view_that_a_post_hides_moves_aside():
    view = Viewpoint(0.6, np.radians(45), np.radians(30))
    post = Box.at("post", [0.03, 0.03, 0.03], (view.position(np.array(CENTRE)) + CENTRE) / 2)
    (planned,) = make_plan(replace(Workcell(), obstacles=(*Workcell.obstacles, post)), [view]).views
    assert planned.moved and planned.viewpoint.radius == 0.6 and view.angle_to(planned.viewpoint) < np.radians(12)


def test_a_centre_out_of_reach_fails_and_reports_which_views(tmp_path, capsys):
    assert main(["plan", "--centre", "2.5,0,0", "--views", "4", "--json", str(tmp_path / "plan.json")]) == 1
    assert "4 of 4 views are out of reach; change --centre" in capsys.readouterr().err
    assert not any(view["reachable"] for view in json.loads((tmp_path / "plan.json").read_text())["views"])


def test_an_existing_picture_is_kept(folder, capsys):
    assert main(["plan", "--picture", str(folder / "plan.png")]) == 1
    assert "plan.png: exists" in capsys.readouterr().err
