import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from fruit_core.buffers import decode_depth
from fruit_core.depth import DepthImage
from fruit_ros import topics
from fruit_ros.messages import to_camera, to_matrix, to_poses
from live import running
from straw6d_sim.layouts import Recipe, make_scene, sweep_view

KINDS = {
    topics.COLOUR: Image,
    topics.DEPTH: Image,
    topics.COLOUR_INFO: CameraInfo,
    topics.DEPTH_INFO: CameraInfo,
    "sim/ground_truth": Detection3DArray,
}


@pytest.mark.parametrize("carried", [False, True])
def test_the_camera_goes_where_it_is_told_and_tells_the_truth(tmp_path, carried):
    scene = make_scene(Recipe(4, layout="table-top", views=1), 0)
    view = sweep_view(scene, "table-top", 0.2)
    with running("straw6d_sim", "sim", tmp_path / "log", seed=4, carried=carried, rate=4) as probe:
        heard = [probe.listen(kind, topic) for topic, kind in KINDS.items()]
        tf = probe.listen(TFMessage, "/tf")
        pose = PoseStamped(header=probe.header("world"), pose=to_poses([view])[0])

        def complete_frame():
            moved = [m.transforms[0] for m in tf if np.allclose(to_matrix(m.transforms[0].transform), view)]
            for stamp in [pose.header.stamp] if carried else [link.header.stamp for link in moved]:
                if all(frame := [next((m for m in messages if m.header.stamp == stamp), None) for messages in heard]):
                    return frame

        colour, depth, info, _, truth = probe.until(complete_frame, lambda: probe.publish("camera/pose", pose))
    assert bool(tf) != carried
    assert (colour.width, colour.height, colour.encoding) == (800, 600, "rgb8")
    seen, gaps = DepthImage(decode_depth(depth), to_camera(info)), []
    for detection in truth.detections:
        T_camera_fruit = to_matrix(detection.bbox.center)
        np.testing.assert_allclose(view @ T_camera_fruit, scene.fruits[int(detection.id)].T_world_fruit, atol=1e-6)
        if detection.results[0].hypothesis.score > 0.9:
            gaps.append(T_camera_fruit[2, 3] - seen.at(T_camera_fruit[:3, 3]))
    assert 0.003 < np.median(gaps) < 0.02
