import http.client
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import rclpy
from builtin_interfaces.msg import Duration
from fruit_interfaces.msg import FruitArray, FruitMeshArray
from geometry_msgs.msg import Point, Vector3
from PIL import Image
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import ColorRGBA
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from browser import browsing, needs_chromium
from fruit_core.camera import Camera
from fruit_core.categories import CATEGORIES
from fruit_core.errors import InputError
from fruit_core.processes import child_process
from fruit_core.transforms import look_at, rigid
from fruit_ros import topics
from fruit_ros.graphs import choose, read_graph
from fruit_ros.messages import to_camera_info, to_image, to_poses, to_transform
from fruit_ros.track_messages import to_fruit_array, to_fruit_mesh
from fruit_ros.viewer.node import Viewer
from fruit_ros.viewer.stage import Stage
from live import Probe

BERRY = CATEGORIES[0]


def track(id, y, ripeness):
    size, place = np.array([0.06, 0.06, 0.08]), np.array([0.3, y, 0.3])
    return SimpleNamespace(
        id=id, category=BERRY.name, ripeness=ripeness, score=0.9, size=size, lattice=np.zeros(24), shape_revision=1,
        T_world_fruit=rigid(np.eye(3), place), covariance=np.eye(6) * 1e-6, stem_point=place + (0, 0, 0.04),
    )  # fmt: skip


def marker(probe, kind, id=0, frame="flange", ns="body", **fields):
    look = {"scale": Vector3(x=0.08, y=0.08, z=0.08), "color": ColorRGBA(b=1.0, a=1.0)}
    return Marker(header=probe.header(frame), ns=ns, id=id, type=kind, **look | fields)


def publish_scene(probe, tracks, flange=(0.0, 0.2, 0.3)):
    """Fruit with meshes for all but the last, a camera, and a blue ball on the flange."""
    world, optical = probe.header("world"), probe.header("camera_optical")
    links = {"flange": rigid(np.eye(3), flange), "camera_optical": look_at((0, 0, 0.3), (0.3, 0, 0.3))}
    probe.publish(topics.TF, TFMessage(transforms=[to_transform(world, name, T) for name, T in links.items()]))
    probe.publish(topics.TRACKS, to_fruit_array(world, tracks))
    meshes = [to_fruit_mesh(one, BERRY.mesh(one.lattice, one.size)) for one in tracks[:-1]]
    probe.publish(topics.MESHES, FruitMeshArray(header=world, meshes=meshes))
    probe.publish(topics.COLOUR_INFO, to_camera_info(optical, Camera.centred(64, 48, 50)))
    probe.publish(topics.COLOUR, to_image(optical, np.full((48, 64, 3), (0, 255, 255), np.uint8)))


@pytest.fixture
def probe():
    probe = Probe()
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    probe.publishers["arm/markers"] = probe.node.create_publisher(MarkerArray, "arm/markers", latched)
    probe.publish("arm/markers", MarkerArray(markers=[marker(probe, Marker.SPHERE)]))
    yield probe
    probe.close()


@pytest.fixture
def viewer(probe):
    node = rclpy.create_node(
        "viewer", namespace=probe.namespace, parameter_overrides=[Parameter("viewer_port", value=0)]
    )
    with ExitStack() as stack:
        stack.callback(node.destroy_node)
        viewer = Viewer(node, stack)
        probe.executor.add_node(node)
        stack.callback(probe.executor.remove_node, node)
        yield viewer


def shown(viewer, group, layer, name):
    """The scene node of that name in a layer that is in view, with the layer's place."""
    viewer.draw()
    for key, anchor in viewer.stage.anchors.items():
        node = viewer.stage.scene.get_handle_by_name(f"{anchor.node.name}/{name}")
        if key[:2] == (group, layer) and anchor.node.visible and node:
            return SimpleNamespace(node=node, origin=anchor.node.position)
    return None


def test_fruit_camera_and_latched_markers_are_placed_by_tf_and_leave(probe, viewer):
    tracks = [track(7, -0.1, 1.0), track(8, 0.1, 0.0)]
    parts = [("fruit/tracks", "mesh", "0"), ("fruit/tracks", "body", "spheres-clear"), ("camera", "view", "frustum")]
    parts.append(("arm/markers", "body", "spheres"))
    probe.until(lambda: all(shown(viewer, *part) for part in parts), lambda: publish_scene(probe, tracks))
    mesh, bare, camera, ball = (shown(viewer, *part) for part in parts)
    np.testing.assert_allclose(mesh.node.position, (0.3, -0.1, 0.3))
    np.testing.assert_allclose(np.ptp(mesh.node.vertices, axis=0), tracks[0].size, atol=1e-6)
    np.testing.assert_allclose(bare.node.batched_positions, [(0.3, 0.1, 0.3)])
    np.testing.assert_allclose([camera.origin, ball.origin], [(0, 0, 0.3), (0, 0.2, 0.3)])
    assert mesh.node.color[0] > 4 * mesh.node.color[1]
    assert viewer.stage.status.value == "2 fruit, 1 ripe"
    assert not probe.publishers[topics.COLOUR].get_subscription_count(), "images are left alone while nobody looks"

    probe.until(
        lambda: shown(viewer, *parts[3]).origin[1] == 0.5 and not any(shown(viewer, *part) for part in parts[:2]),
        lambda: publish_scene(probe, [], flange=(0.0, 0.5, 0.3)),
    )


def test_each_kind_of_marker_is_drawn_and_bad_ones_are_named(probe, viewer):
    points = [Point(x=x, y=y) for x, y in ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0), (0.0, 2.0))]
    kinds = {
        "cubes": Marker.CUBE_LIST, "spheres": Marker.SPHERE_LIST, "cones": Marker.ARROW, "lines0": Marker.LINE_LIST,
        "surface0": Marker.TRIANGLE_LIST, "label0": Marker.TEXT_VIEW_FACING,
    }  # fmt: skip
    pose = to_poses([rigid(np.eye(3), (0, 0, 2.0))])[0]
    markers = [marker(probe, kind, ns=name, points=points, pose=pose, text="<b>") for name, kind in kinds.items()]
    markers += [marker(probe, kind, 1 + kind, ns="empty") for kind in kinds.values()]
    markers.append(marker(probe, Marker.CUBE, ns="bad", scale=Vector3(x=float("nan"))))
    markers.append(marker(probe, Marker.CUBE, ns="lost", frame="nowhere"))
    markers.append(marker(probe, Marker.CUBE, ns="brief", lifetime=Duration(nanosec=1)))

    def send(markers):
        probe.publish("harvest/markers", MarkerArray(markers=markers))
        probe.publish(topics.TRACKS, FruitArray(header=probe.header("flange")))
        viewer.draw()

    probe.complaint("/harvest/markers: marker bad/0", "NaN", "'nowhere'", prompt=lambda: send(markers))
    found = {name: shown(viewer, "harvest/markers", name, name).node for name in kinds}
    np.testing.assert_allclose(found["cubes"].batched_positions, [(point.x, point.y, 2) for point in points])
    np.testing.assert_allclose(found["lines0"].points[:, :, :2], [[(0, 0), (1, 0)], [(1, 1), (0, 1)]])
    np.testing.assert_allclose(found["cones"].batched_positions, [(0.92, 0, 2)], atol=1e-6)
    assert not any(shown(viewer, "harvest/markers", name, "cubes") for name in ("bad", "lost", "brief"))
    probe.until(
        lambda: not any(shown(viewer, "harvest/markers", name, name) for name in kinds),
        lambda: send([Marker(action=Marker.DELETEALL)]),
    )


def viewer_command(probe, **parameters):
    graph = read_graph("seed_perception", "perception")
    (node,) = (one for one in choose(graph, {"viewer": "true"}) if one not in choose(graph, {}))
    return [*node.command(**parameters), "-r", f"__ns:={probe.namespace}"]


@pytest.fixture
def served(probe):
    with child_process(viewer_command(probe, viewer_port=0)) as process:
        url = next(pair.value for pair in probe.until(probe.status).values if pair.key == "url")
        yield SimpleNamespace(url=url, pid=process.pid)
    assert process.returncode == 0


def test_the_launch_argument_serves_a_page_on_loopback_only(served):
    listening = [one.laddr for one in psutil.Process(served.pid).net_connections("tcp") if one.status == "LISTEN"]
    assert listening == [("127.0.0.1", urlsplit(served.url).port)]
    connection = http.client.HTTPConnection(*listening[0], timeout=60)
    connection.request("GET", "/")
    assert b"<html" in connection.getresponse().read()


def test_a_host_that_cannot_be_served_on_is_named():
    with pytest.raises(InputError, match="parameter viewer_host localhost\0"):
        Stage("localhost\0", 0)


@pytest.mark.full
@needs_chromium
def test_chromium_shows_the_scene_live_and_a_layer_can_be_hidden(probe, served, tmp_path):
    def colours():
        # Between viser's notices on the left and its panel on the right.
        red, green, blue = np.moveaxis((picture := page.screenshot())[:, 40:520].astype(int), -1, 0)
        Image.fromarray(picture).save(tmp_path / "view.png")
        found = {
            "ripe": (red > green + 70) & (red > blue + 70),
            "ball": (blue > red + 70) & (blue > green + 70),
            "image": (green > red + 100) & (blue > red + 100),
        }
        return {name for name, pixels in found.items() if pixels.sum() > 150}

    def send(*tracks):
        publish_scene(probe, list(tracks))
        probe.spin(1)

    with browsing(served.url, tmp_path / "profile") as page:
        both = track(7, -0.1, 1.0), track(8, 0.1, 0.0)
        probe.until(lambda: page.has_input("2 fruit, 1 ripe"), lambda: send(*both), 120)
        probe.until(lambda: colours() == {"ripe", "ball", "image"}, lambda: send(*both), 120)
        (tmp_path / "view.png").rename(tmp_path / "everything.png")
        page.evaluate("[...document.querySelectorAll('label')].find(label => label.innerText == 'view').click()")
        probe.until(lambda: colours() == {"ball"}, send, 120)
        fetched = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
        assert [name for name in fetched if name.startswith("http") and urlsplit(name).hostname != "127.0.0.1"] == []
