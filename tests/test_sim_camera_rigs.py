"""The camera node on the arm, in the scenes of the capture rig."""

import json
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Bool, Int32MultiArray, String
from std_srvs.srv import Trigger

from fruit_core.buffers import decode_depth
from fruit_core.charuco import Board
from fruit_core.depth import DepthImage
from fruit_core.mesh_files import load_surface
from fruit_core.row_truth import RowTruth
from fruit_core.transforms import apply, look_at
from fruit_ros import topics
from fruit_ros.latched import LATCHED
from fruit_ros.messages import to_camera, to_poses
from live import running
from straw6d_sim.gazebo import Gazebo
from straw6d_sim.rigs.setting import facing_the_robot
from straw6d_sim.rigs.table import BOARD_CENTRE, board_setting

CARRIED = {"carried": True, "world_frame": "base", "width": 320, "height": 180, "field_of_view": 40}


class Rig:
    def __init__(self, probe):
        self.probe = probe
        self.depths, self.infos = probe.listen(Image, topics.DEPTH), probe.listen(CameraInfo, topics.DEPTH_INFO)
        self.folder = Path(probe.until(probe.listen(String, "sim/truth_folder", LATCHED).copy)[0].data)
        self.poses = probe.node.create_publisher(PoseStamped, "camera/pose", 20)

    def send(self, view):
        pose = PoseStamped(header=self.probe.header("base"), pose=to_poses([view])[0])
        self.poses.publish(pose)
        return pose.header.stamp

    def connect(self, view):
        while not (self.depths and self.infos):
            assert self.probe.process.poll() is None
            self.send(view)
            self.probe.spin(1)

    def depth(self, stamp):
        image = self.probe.until(lambda: [image for image in self.depths if image.header.stamp == stamp])[0]
        return DepthImage(decode_depth(image), to_camera(self.infos[0]))


def test_the_object_is_where_its_truth_says_and_occluders_hide_part_of_it(tmp_path):
    view = look_at((0.35, 0.1, 0.4), (0.7, 0.1, 0.05))
    scene = {"scene": "object", "category": "pear", "seed": 2, "centre": "0.7 0.1 0.05", "depth_mode": "wide"}
    with running("straw6d_sim", "sim", tmp_path / "log", **scene, **CARRIED) as probe:
        rig = Rig(probe)
        assert probe.until(probe.listen(Bool, "camera/simulated", LATCHED).copy)[0].data
        facts = json.loads((rig.folder / "object.json").read_text())
        scan = load_surface(rig.folder / facts["mesh"])
        rig.connect(view)
        burst = [rig.send(view) for _ in range(4)]
        clear = [rig.depth(stamp) for stamp in burst][-1]
        too_near = rig.depth(rig.send(look_at((0.5, 0.1, 0.27), (0.5, 0.1, 0), up=(1, 0, 0))))
        client = probe.node.create_client(Trigger, "sim/place_occluders")
        probe.until(client.service_is_ready)
        probe.until(client.call_async(Trigger.Request()).done)
        occluded = rig.depth(rig.send(view))
    surface = cKDTree(apply(np.array(facts["T_world_object"]), scan.sample(20_000)))
    points = apply(view, clear.points())
    assert np.median(surface.query(points[points[:, 2] > 0.06])[0]) < 0.002
    on_fruit = [(surface.query(apply(view, depth.points()))[0] < 0.004).sum() for depth in (clear, occluded)]
    assert 0.2 < on_fruit[1] / on_fruit[0] < 0.9
    assert not too_near.metres.any()
    assert facts["category"] == "pear" and not rig.folder.exists()


@pytest.mark.full
def test_a_picked_fruit_leaves_the_row(tmp_path):
    scene = {"scene": "row", "depth_noise": False, "truth_folder": str(tmp_path / "truth")}
    with running("straw6d_sim", "sim", tmp_path / "log", **scene, **CARRIED) as probe:
        rig, fruits = Rig(probe), RowTruth.read(tmp_path / "truth").fruits
        index = int(np.argmin([fruit.centre[2] for fruit in fruits]))
        view = look_at(fruits[index].centre - (0, 0, 0.3), fruits[index].centre, up=(1, 0, 0))
        rig.connect(view)

        def distance():
            return rig.depth(rig.send(view)).at(np.array([0, 0, 1.0]))

        assert 0.27 < distance() < 0.3
        probe.node.create_publisher(Int32MultiArray, "sim/picked", LATCHED).publish(Int32MultiArray(data=[index]))
        probe.until(lambda: distance() > 0.3)


def test_the_rendered_board_gives_its_true_pose():
    scene, T_base_board = board_setting().scene, facing_the_robot(BOARD_CENTRE)
    view = look_at((0.35, 0.1, 0.35), (0.53, -0.02, 0), up=(0.3, 1, 0))
    with Gazebo(scene, labels=False) as gazebo:
        found = view @ Board().find(gazebo.render(view)[0], scene.camera).T_camera_board
    # Half a pixel's slip of the principal point would be 0.25 mm.
    assert np.linalg.norm(found[:3, 3] - T_base_board[:3, 3]) < 1e-4
    assert np.degrees(Rotation.from_matrix(found[:3, :3].T @ T_base_board[:3, :3]).magnitude()) < 0.1
