import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fruit_core.frame_graph import FrameGraph, MissingTransform
from fruit_core.transforms import rigid

NOW = 1.8e9
MOUNT = rigid(Rotation.from_euler("xz", [90, 30], degrees=True).as_matrix(), [0, 0.05, 0.1])


def wrist(time):
    return rigid(Rotation.from_rotvec([0, 0, 2 * time]).as_matrix(), [time, 0, 0.5])


def arm(times):
    graph = FrameGraph()
    graph.set("wrist", "camera", MOUNT)
    for time in times:
        graph.set("/world", "wrist", wrist(time), NOW + time)
    return graph


@pytest.mark.parametrize("time", [0, 0.03, 0.5, 0.77, 1.5, 1.6, 2])
def test_a_chain_is_interpolated_whatever_order_its_links_came_in(time):
    graph = arm([0, 0.5, 0.25, 1, 1, 2, 1.5])
    np.testing.assert_allclose(graph.require("world", "camera", NOW + time), wrist(time) @ MOUNT, atol=1e-5)


@pytest.mark.parametrize(("time", "cause"), [(-0.01, "begins 0.010 s"), (4.01, "ends 0.010 s"), (2, "gap of 3.0 s")])
def test_nothing_is_made_up_where_tf_is_silent(time, cause):
    graph = arm([0, 1, 4])
    with pytest.raises(MissingTransform, match=cause):
        graph.require("world", "camera", NOW + time)
    np.testing.assert_allclose(graph.require("wrist", "camera", NOW + time), MOUNT, atol=1e-12)


def test_a_missing_frame_is_named_with_the_top_of_the_tree():
    with pytest.raises(MissingTransform, match="'camera' to 'map', only to 'world'"):
        arm([0]).require("map", "camera", NOW)


def test_history_is_bounded_and_starts_again_when_stamps_jump_back():
    graph = arm(np.arange(0, 30.1, 0.5))
    assert graph.lookup("world", "camera", NOW + 15) is None
    graph.set("world", "wrist", np.eye(4), NOW + 25)
    np.testing.assert_allclose(graph.lookup("world", "wrist", NOW + 25), np.eye(4))
    assert graph.lookup("world", "wrist", NOW + 26) is None
