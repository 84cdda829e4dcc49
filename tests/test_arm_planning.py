"""The arm's library without a robot: kinematics, the workcell file, collisions, paths and their timing."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from importlib.resources import files
from itertools import product
from types import SimpleNamespace as Bag
from unittest.mock import MagicMock
from xml.etree import ElementTree

import frankik
import mujoco
import numpy as np
import pinocchio
import pytest
import trimesh
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from franka_arm.collision import LINK_SPHERES, CollisionModel
from franka_arm.corridor import Corridor
from franka_arm.description import urdf
from franka_arm.kinematics import (
    HOME,
    JOINT_NAMES,
    T_FLANGE_TCP,
    apart,
    flange_pose,
    inverse,
    jacobian,
    straight_line,
)
from franka_arm.limits import OVERLAP
from franka_arm.paths import PathError, check_path, densify
from franka_arm.planning import NoPathError, Planner
from franka_arm.shapes import Box, Sphere, box_gap
from franka_arm.timing import CORNER_CUT, Dynamics, duration, straight_durations, timed, tool_speeds
from franka_arm.workcell import Workcell
from fruit_core.errors import InputError
from fruit_core.transforms import apply, look_at, rigid, turns_about_z

ASSETS = files("franky_sim") / "assets"
MODEL = CollisionModel(Workcell())
LEFT, RIGHT = (np.array([side, 0.2, 0, -1.9, 0, 2.1, 0.8]) for side in (0.9, -0.9))
WALLED = CollisionModel(Workcell(), extra=[Box.at("divider", [0.5, 0.02, 0.5], [0.6, 0, 0.25])])


def random_joints(count, seed=0):
    return np.random.default_rng(seed).uniform(MODEL.limits.lower, MODEL.limits.upper, (count, 7))


def test_forward_kinematics_agree_with_frankik_and_with_our_urdf():
    robot = pinocchio.buildModelFromXML(urdf(MODEL))
    data = robot.createData()
    for q, pose in zip(joints := random_joints(20), flange_pose(joints), strict=True):
        pinocchio.framesForwardKinematics(robot, data, q)
        assert np.allclose(pose @ T_FLANGE_TCP, frankik.fk(q), atol=1e-9)
        assert np.allclose(pose, data.oMf[robot.getFrameId("flange")].homogeneous, atol=1e-9)


def test_jacobian_matches_finite_differences():
    q = random_joints(1)[0]
    before, after = flange_pose(q), flange_pose(q + 1e-6 * np.eye(7))
    turns = Rotation.from_matrix(after[:, :3, :3] @ before[:3, :3].T).as_rotvec()
    assert np.allclose(np.c_[after[:, :3, 3] - before[:3, 3], turns].T / 1e-6, jacobian(q), atol=1e-5)


def test_inverse_kinematics_gives_exact_solutions_within_the_limits_or_none():
    solutions = inverse(pose := flange_pose(LEFT), MODEL.limits)
    assert len(solutions) > 20 and MODEL.limits.contains(solutions).all()
    assert np.allclose(flange_pose(solutions), pose, atol=1e-6)
    assert inverse(rigid(np.eye(3), [2, 0, 0])).shape == (0, 7)


def test_a_straight_line_stays_straight_between_waypoints_and_ends_at_the_edge_of_reach():
    start = flange_pose(HOME) @ T_FLANGE_TCP
    goal = start @ rigid(Rotation.from_euler("z", 0.6).as_matrix(), [0, 0, 0.15])
    tools = np.linalg.inv(start) @ flange_pose(densify(straight_line(HOME, goal, T_FLANGE_TCP), 0.001)) @ T_FLANGE_TCP
    assert np.abs(tools[:, :2, 3]).max() < 5e-5 and np.allclose(start @ tools[-1], goal, atol=1e-6)
    assert straight_line(HOME, rigid(np.eye(3), [1, 0, 0]) @ goal, T_FLANGE_TCP) is None


def test_spheres_and_boxes_enclose_the_simulators_meshes():
    def surface(name):
        mesh = trimesh.load(str(ASSETS / "meshes" / name))
        return np.r_[mesh.vertices, trimesh.sample.sample_surface(mesh, 3000, seed=1)[0]]

    for index, (link, spheres) in enumerate(LINK_SPHERES.items()):
        points = surface(f"link{index}_coll.stl")
        # Nothing can reach the lowest 3 cm of the base, which is bolted to something.
        points = points[points[:, 2] > 0.035] if link == "base" else points
        assert (cdist(points, spheres[:, :3]) - spheres[:, 3]).min(1).max() < 0.001, link
    palm, left, _ = Workcell().gripper.boxes(0.05)
    assert palm.distance(surface("hand_coll.stl")).max() < 0
    assert left.distance(surface("finger_0_vis.obj") + [0, 0.025, 0.0584]).max() < 1e-4


def test_mujoco_finds_no_contact_where_the_model_is_free():
    root = ElementTree.fromstring((ASSETS / "fr3.xml").read_bytes())
    root.find("compiler").set("meshdir", str(ASSETS / "meshes"))
    for body in root.iter("body"):
        body[:] = [child for child in body if child.get("class") != "visual"]
    used = {geom.get("mesh") for geom in root.iter("geom")}
    root.find("asset")[:] = [mesh for mesh in root.iter("mesh") if mesh.get("name", mesh.get("file")[:-4]) in used]
    ElementTree.SubElement(root.find("worldbody"), "geom", type="plane", size="3 3 1")
    robot = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))
    data, touches = mujoco.MjData(robot), []
    for q in (joints := random_joints(4000)):
        data.qpos = [*q, 0.04, 0.04]
        mujoco.mj_fwdPosition(robot, data)
        touches.append(data.ncon > 0)
    assert sum(touches) > 100 and not MODEL.is_free(joints[touches]).any()
    assert MODEL.is_free(joints[np.logical_not(touches)]).mean() > 0.8


def test_the_spheres_for_distance_fields_cover_the_tool():
    corners = apply(flange_pose(LEFT), np.concatenate([box.corners() for box in MODEL.tool]))
    assert (cdist(corners, MODEL.centres(LEFT[None])[0]) - MODEL.radii).min(1).max() < 1e-9
    assert {"link3", "palm", "finger_left", "camera"} < set(MODEL.parts)


def test_the_gap_between_boxes_never_exceeds_their_distance():
    rng, post = np.random.default_rng(0), Box.at("post", [0.03, 0.05, 0.4], [0, 0, 0])
    points = (np.indices((4, 6, 41)).reshape(3, -1).T / [3, 5, 40] - 0.5) * post.size
    poses = rigid(Rotation.random(200, rng).as_matrix(), rng.normal(0, 0.08, (200, 3)))
    size = np.array([0.06, 0.2, 0.03])
    gaps, distances = box_gap(size, poses, post), np.array([Box("", size, T).distance(points).min() for T in poses])
    assert (gaps <= np.maximum(distances, 0) + 1e-9).all() and (gaps.clip(0) > 0.55 * distances - 0.01).all()


def test_the_model_is_tight_enough_for_88_of_the_papers_90_views():
    centre, reached = np.array([0.8, 0, 0]), 0
    angles = [*product((15, 30, 45), range(-40, 41, 10)), *product([80], (-10, 0, 10))]
    rolls = rigid(turns_about_z(24), np.zeros((24, 3))) @ np.linalg.inv(MODEL.workcell.T_flange_camera)
    for radius, (up, around) in product((0.5, 0.6, 0.7), np.radians(angles)):
        way = np.array([-np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
        view = look_at(centre + radius * way, centre)
        reached += any(MODEL.is_free(inverse(view @ roll, MODEL.limits)).any() for roll in rolls)
    assert reached >= 88


def test_a_workcell_survives_its_own_yaml_and_the_way_windows_saves_it(tmp_path):
    path = tmp_path / "célula.yaml"
    text = (
        "clearance: 0.02\nobstacles:\n- {name: 'mur <é>', box: [1, 0.1, 1], centre: [0, 1, 0], rpy: [0.3, 1.5708, 1]}\n"
    )
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    first = Workcell.read(path)
    again = Workcell.from_yaml(first.as_yaml())
    assert (again.clearance, again.obstacles[0].name, len(again.keep_out)) == (0.02, "mur <é>", 1)
    assert np.allclose(again.obstacles[0].T_base_box, first.obstacles[0].T_base_box)
    assert np.allclose(CollisionModel(again).clearance(q := random_joints(50)), CollisionModel(first).clearance(q))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("obstacle: []", "did you mean obstacles"),
        ("obstacles: [{box: [800, 600, 20], centre: [0, 0, 0]}]", "obstacles 1: box must be 3 numbers"),
        ("obstacles: [{box: [1, 1, 1], center: [0, 0, 0]}]", "did you mean centre"),
        ("obstacles:", "must be a list"),
        ("keep_out: [{sphere: .nan, centre: [0, 0, 0]}]", "sphere must be a number"),
        ("cable_limit: [-150, 150]", "cable_limit"),
        ("clearance: 0", "clearance must be"),
        ("robot: ur5", "robot must be"),
        ("camera: {T_flange_camera: [[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]}", "not a rotation"),
        ("gripper: {openning: 0.1}", "gripper: unknown key openning"),
        ("format_version: 2", "newer"),
        ("a: [", "not YAML"),
        ("", "must be a mapping"),
        pytest.param("#" * 1_000_001, "at most 1 MB", id="huge"),
    ],
)
def test_a_bad_workcell_is_named_with_its_fault(tmp_path, text, complaint):
    (path := tmp_path / "cell.yaml").write_text(text)
    with pytest.raises(InputError, match=f"cell.yaml: .*{complaint}"):
        Workcell.read(path)


def test_the_check_names_what_is_in_the_way():
    camera = apply(flange_pose(HOME) @ MODEL.workcell.T_flange_camera, np.array([[0, -0.022, -0.03]]))[0]
    small = replace(MODEL.workcell, work_volume=Box.at("", [1, 0.6, 1.4], [0.2, 0, 0.6]))
    cases = [
        (WALLED, [LEFT, RIGHT], "divider"),
        (CollisionModel(Workcell(), extra=[Sphere("lamp", 0.003, camera)]), [HOME], "lamp"),
        (CollisionModel(small), [HOME, LEFT], "work volume"),
        (MODEL, [HOME, [0, 1.1, 0, -1.2, 0, 2.4, 0.8]], "object|table"),
        (MODEL, [HOME, [0, -0.5, 0, -2.95, 0, 0.6, 0.8]], "its own|itself"),
        (CollisionModel(Workcell(cable_limit=(-1, 1))), [HOME, HOME + 0.3], "cable limit"),
        (MODEL, [HOME, HOME + [0, 0, 0, 3, 0, 0, 0]], "joint 4"),
        (MODEL, [HOME, HOME * np.nan], "finite"),
    ]
    for model, path, complaint in cases:
        with pytest.raises(PathError, match=complaint):
            check_path(model, np.array(path))


def test_a_thin_wire_is_found_wherever_it_crosses_the_path():
    path = np.array([LEFT, RIGHT])
    for q in LEFT + np.linspace(0.3, 0.7, 9)[:, None] * (RIGHT - LEFT):
        tip = apply(flange_pose(q) @ T_FLANGE_TCP, np.array([[0, 0.05, 0.012]]))[0]
        with pytest.raises(PathError, match="wire"):
            check_path(CollisionModel(Workcell(), extra=[Sphere("wire", 0.0005, tip)]), path)


def test_an_arm_that_rests_just_inside_the_clearance_may_leave_but_go_no_nearer():
    lowest = apply(flange_pose(HOME), np.concatenate([box.corners() for box in MODEL.tool]))[:, 2].min()
    model = CollisionModel(Workcell(), extra=[Box.at("shelf", [0.2, 0.4, 0.02], [0.35, 0, lowest - 0.019])])
    up, down = (straight_line(HOME, rigid(np.eye(3), [0, 0, z]) @ flange_pose(HOME)) for z in (0.02, -0.002))
    assert not model.is_free(HOME)
    check_path(model, up)
    for path in (down, up[::-1]):
        with pytest.raises(PathError, match="shelf"):
            check_path(model, path)


def test_the_planner_goes_round_a_wall_the_same_way_each_time_and_without_halting():
    path = Planner(WALLED, seed=3).plan(LEFT, RIGHT)
    assert np.array_equal(path[[0, -1]], [LEFT, RIGHT]) and WALLED.clearance(densify(path, 0.001)).min() > 0.0095
    assert np.array_equal(path, Planner(WALLED, seed=3).plan(LEFT, RIGHT))
    assert duration(path, Dynamics(1, 1.7)) < 2 * duration(path[[0, -1]], Dynamics(1, 1.7))
    assert len(Planner(MODEL).plan(LEFT, RIGHT)) == 2


def test_moveit_gets_the_whole_cell_and_its_path_gets_the_same_check(monkeypatch):
    """moveit_py can't be installed here, so this stands in for it."""
    with pytest.raises(InputError, match="needs moveit_py"):
        monkeypatch.setitem(sys.modules, "moveit.core.robot_state", None)
        import_module("franka_arm.nodes.moveit_search")
    planning, scene = MagicMock(), MagicMock()
    collision_object = type("CollisionObject", (Bag,), {"ADD": b"\0", "header": property(lambda self: MagicMock())})
    messages = Bag(CollisionObject=collision_object, AttachedCollisionObject=Bag)
    for name, module in {
        "moveit.planning": planning,
        "moveit.core.robot_state": MagicMock(),
        "moveit_msgs.msg": messages,
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    moveit = planning.MoveItPy.return_value
    moveit.get_planning_scene_monitor().read_write = lambda: nullcontext(scene)
    planner = Planner(WALLED, search=import_module("franka_arm.nodes.moveit_search").MoveItSearch(WALLED.workcell))
    del sys.modules["franka_arm.nodes.moveit_search"]

    def propose(*path):
        found = Bag(joint_names=JOINT_NAMES[::-1], points=[Bag(positions=q[::-1]) for q in path])
        moveit.get_planning_component().plan().trajectory.get_robot_trajectory_msg().joint_trajectory = found

    propose(LEFT, HOME + [0.9, 0, 0, 0.6, 0, 0, 0], HOME + [-0.9, 0, 0, 0.6, 0, 0, 0], RIGHT)
    check_path(WALLED, planner.plan(LEFT, RIGHT))
    assert len(scene.apply_collision_object.call_args.args[0].primitives) == 3 + 6
    assert len(scene.process_attached_collision_object.call_args.args[0].object.primitives) == 4
    assert moveit.get_planning_component().set_start_state.call_args.kwargs["robot_state"] is scene.current_state
    assert pinocchio.buildModelFromXML(planning.MoveItPy.call_args.kwargs["config_dict"]["robot_description"]).nq == 7
    assert scene.current_state.joint_positions == dict(zip(JOINT_NAMES, LEFT, strict=True))
    propose(LEFT, RIGHT)
    with pytest.raises(NoPathError):
        planner.plan(LEFT, RIGHT)


@pytest.mark.parametrize("seed", range(6))
def test_timing_keeps_to_the_path_and_to_every_limit(seed):
    rng = np.random.default_rng(seed)
    path = HOME + np.cumsum(rng.normal(0, 0.3 / (1 + seed), (2 + 3 * seed, 7)), axis=0)
    dynamics = (Dynamics(), Dynamics(1, 1.7))[seed % 2]
    even, corridor = timed(path, dynamics).every(0.004), Corridor(path)
    assert np.allclose(even.positions[[0, -1]], path[[0, -1]]) and np.allclose(even.velocities[[0, -1]], 0)
    assert (np.abs(even.velocities) <= dynamics.factor * OVERLAP.velocity).all()
    assert (np.abs(np.diff(even.velocities, axis=0)) / 0.004 <= dynamics.factor * OVERLAP.acceleration).all()
    assert tool_speeds(even.positions, even.velocities, dynamics.tool_length).max() <= dynamics.tool_speed
    assert max(corridor.locate(q)[0] for q in even.positions[:: len(even.times) // 80 + 1]) < CORNER_CUT + 1e-4


def test_a_straight_move_is_as_quick_as_the_closed_form_and_a_slow_leg_is_slow():
    fast, line = Dynamics(1, 1.7), straight_line(HOME, flange_pose(HOME) @ rigid(np.eye(3), [0, 0, 0.2]))
    for end in (HOME + 0.01, HOME + [0, 0, 0, 0, 0, 0, 2]):
        assert duration([HOME, end], fast) == pytest.approx(straight_durations(HOME, end, fast), rel=0.02)
    assert duration(line, fast) < 1.2 * duration(line[[0, -1]], fast)
    trajectory = timed(line, fast, speeds=np.r_[np.zeros(len(line) - 6), np.full(6, 0.05)])
    speeds = tool_speeds(trajectory.positions, trajectory.velocities, fast.tool_length)
    assert speeds[apart(trajectory.positions, line[-1]) < 0.029].max() <= 0.05 < speeds.max() / 5
    assert duration([HOME, HOME], fast) == 0
