import os
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage

import femto_bolt
from femto_bolt import CARD, COLOUR, DEPTH, T_COLOUR_DEPTH, WALL, Bolt, note
from fruit_core.errors import InputError
from fruit_core.processes import child_process
from fruit_core.transforms import from_quaternion
from fruit_ros import topics
from fruit_ros.graphs import choose, read_graph
from fruit_ros.messages import to_camera_info, to_image, to_transform
from live import Probe, header_at
from pear_capture.calibration import Calibration
from pear_capture.cli import main
from pear_capture.nodes import mount_node
from pear_capture.nodes.frames import CAMERA_FRAME, LATCHED, FrameSource
from pear_capture.orbbec import FemtoBolt

MOUNT = from_quaternion([0.1, -0.05, 0.4, 0.9], [0.04, -0.05, 0.06])


def opened(size=(320, 180)):
    return FemtoBolt("", size, 15, "wide", femto_bolt.LATENCY)


def graph(**given):
    return {node.name: node for node in choose(read_graph("seed_perception", "perception"), given)}


@pytest.mark.parametrize("depth_scale", [1, 0.25])
def test_depth_lies_on_the_distorted_colour_image(monkeypatch, depth_scale):
    bolt = Bolt(depth_scale).plug_in(monkeypatch.setattr)
    camera = opened()
    bolt.expose(100)
    frame = camera.read(1)
    assert bolt.running
    assert np.allclose(frame.camera.K, COLOUR.K) and np.allclose(frame.camera.distortion, COLOUR.distortion)
    red, near = frame.rgb[..., 0] == 200, abs(frame.millimetres - 1000 * CARD[2]) <= 2
    assert red.sum() > 1000 and np.linalg.norm(np.argwhere(red).mean(0) - np.argwhere(near).mean(0)) < 1
    assert np.median(frame.millimetres[~red]) == pytest.approx(1000 * WALL, abs=1)
    camera.close()
    assert not bolt.running


def test_a_read_skips_the_queue_and_a_late_frame_keeps_its_age(monkeypatch):
    bolt = Bolt().plug_in(monkeypatch.setattr)
    camera = opened()
    for tick in range(12):
        bolt.expose(100 + tick / 10)
    assert camera.read(1).stamp == pytest.approx(101.1, abs=1e-4)
    bolt.expose(101.2, late=0.7)
    assert camera.read(1).stamp == pytest.approx(101.2, abs=1e-4)
    bolt.expose(101.3, with_depth=False)
    assert camera.read(1) is None and camera.read(0.01) is None


def test_a_mode_that_the_camera_lacks_is_refused_with_those_it_has(monkeypatch):
    Bolt().plug_in(monkeypatch.setattr)
    with pytest.raises(InputError, match="no colour mode of 640x480 at 15 fps, only 320x180 at 15"):
        opened((640, 480))


def test_the_real_sdk_seeks_no_network_camera_and_writes_no_log(tmp_path):
    script = """
from pear_capture.orbbec import sdk
from pear_capture.nodes.orbbec_node import main
sdk()[0].Context.set_logger_to_console(sdk()[0].OBLogLevel.INFO)
raise SystemExit(main())
"""
    command = [sys.executable, "-c", script, "--ros-args", "-p", "serial:=absent"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "Enable net device enumeration: false" in done.stdout and not [*tmp_path.iterdir()]
    assert done.returncode == 1 and "on USB" in done.stderr and len(done.stderr.splitlines()) == 1


def test_perception_starts_the_camera_and_the_mount_only_when_asked():
    assert [*graph()] == [*graph(camera="external")] == ["perception"]
    assert [*graph(camera="orbbec", calibration="c.json")] == ["perception", "orbbec", "mount"]
    with pytest.raises(InputError, match="camera must be external or orbbec"):
        graph(camera="orbec")


@pytest.fixture(scope="module")
def live_bolt():
    """The node, behind a device whose frames are all half a second old."""
    probe = Probe()
    command = graph(camera="orbbec")["orbbec"].command(width=320, height=180)
    command = [sys.executable, Path(femto_bolt.__file__), *command[1:], "-r", f"__ns:={probe.namespace}"]
    with child_process(command, env=os.environ | {"BACKLOG": "0.5"}) as process, FrameSource(probe.node) as source:
        source.wait()
        source.namespace = probe.namespace
        yield source
    probe.close()
    assert process.returncode == 0


def test_only_a_frame_exposed_after_the_stop_is_taken(live_bolt):
    assert not live_bolt.simulated
    for _ in range(2):
        stopped = time.time()
        shot = live_bolt.shot(stopped)
        assert note(shot.rgb)[0] > stopped and shot.stamp == pytest.approx(note(shot.rgb)[0], abs=1e-3)
        assert shot.depth.at(CARD) == pytest.approx(CARD[2], abs=0.002)
        assert np.allclose(shot.camera.distortion, COLOUR.distortion)


def test_exposure_is_locked_and_a_later_run_gets_the_same(live_bolt):
    def settings():
        return note(live_bolt.shot(time.time()).rgb)[1]

    assert live_bolt.lock_exposure() == {"exposure": 156, "gain": 3, "white_balance": 4600}
    earlier = {"exposure": 80, "gain": 0, "white_balance": 5200}
    assert live_bolt.lock_exposure(earlier) == earlier
    assert [*settings().values()] == [80, 0, 5200, False, False]
    with pytest.raises(InputError, match="EXPOSURE_INT is out of range"):
        live_bolt.lock_exposure(earlier | {"exposure": 10**6})
    live_bolt.unlock_exposure()
    assert settings()["AUTO_EXPOSURE_BOOL"] and settings()["AUTO_WHITE_BALANCE_BOOL"]


def test_the_doctor_reads_the_running_camera(live_bolt, capsys):
    main(["doctor", "--namespace", live_bolt.namespace, "--timeout", "60"])
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert " ok " in lines["camera"] and "firmware 1.1.3" in lines["camera"] and "0.60 m" in lines["depth"]


@contextmanager
def orbbecs_driver(mount):
    """Topics, TF and services as Orbbec's own launch file gives them: raw depth in its own frame, under camera_link."""
    probe, bolt, done = Probe(), Bolt(), threading.Event()
    probe.clock_error, probe.switched = 0.0, []
    probe.executor.add_node(mount)
    optical = from_quaternion([-0.5, 0.5, -0.5, 0.5], [0, 0, 0])
    links = [
        ("camera_link", "camera_depth_frame", np.eye(4)),
        ("camera_depth_frame", "camera_depth_optical_frame", optical),
        ("camera_depth_frame", "camera_color_frame", optical @ np.linalg.inv(optical @ T_COLOUR_DEPTH)),
        ("camera_color_frame", CAMERA_FRAME, optical),
    ]
    tree = TFMessage(transforms=[to_transform(header_at(0, parent), child, T) for parent, child, T in links])
    probe.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(tree)

    def switch(request, _):
        probe.switched.append(request.data)
        return SetBool.Response(success=True)

    def stream():
        while not done.is_set():
            stamp = time.time() + probe.clock_error
            for topic, info, frame, camera, pixels in (
                (topics.DEPTH, topics.DEPTH_INFO, "camera_depth_optical_frame", DEPTH, bolt.raw),
                (topics.COLOUR, topics.COLOUR_INFO, CAMERA_FRAME, COLOUR, bolt.rgb),
            ):
                probe.publish(info, to_camera_info(header_at(stamp, frame), camera))
                probe.publish(topic, to_image(header_at(stamp, frame), pixels))
            probe.executor.spin_once(timeout_sec=0.3)

    for name in "set_color_auto_exposure", "set_auto_white_balance":
        probe.node.create_service(SetBool, f"camera/{name}", switch)
    (thread := threading.Thread(target=stream)).start()
    try:
        yield probe
    finally:
        done.set()
        thread.join()
        probe.close()


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """The mount's node, for an executor to spin. However slow discovery is, it waits to hear the others."""
    monkeypatch.setattr(mount_node, "_DISCOVERY", 600)
    Calibration(MOUNT, simulated=False).write(path := tmp_path / "c.json")
    node = Node("mount", parameter_overrides=[Parameter("calibration", value=str(path))])
    mount_node.MountNode(node, None)
    yield node
    node.destroy_node()


def test_orbbecs_own_driver_can_stand_in(mount):
    with orbbecs_driver(mount) as driver, FrameSource(driver.node) as source:
        source.wait()
        assert not source.simulated
        assert source.lock_exposure() is None and driver.switched == [False, False]
        shot = source.shot(time.time())
        assert shot.depth.at(CARD + [0.03, 0.03, 0]) == pytest.approx(CARD[2], abs=0.002)
        assert shot.depth.at(CARD - [0.05, 0, 0]) == pytest.approx(WALL, abs=0.002)
        assert np.allclose(source.transform("flange", "camera_depth_optical_frame", 60), MOUNT @ T_COLOUR_DEPTH)
        assert np.allclose(source.transform("flange", source.frame_id), MOUNT)

        listener = Probe()
        heard = listener.listen(
            TFMessage, "/tf_static", QoSProfile(depth=9, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        )

        def children():
            return [link.child_frame_id for message in heard for link in message.transforms]

        listener.until(lambda: {"camera_link", CAMERA_FRAME} <= {*children()})
        assert len(children()) == len({*children()})
        listener.close()

        driver.clock_error = 500.0
        with pytest.raises(InputError, match="ahead of this machine's clock"):
            source.shot(time.time() + 400, timeout=3)


def test_a_real_rig_needs_a_real_calibration(tmp_path):
    Calibration(MOUNT, simulated=True).write(path := tmp_path / "c.json")
    assert np.allclose(mount_node.read_mount(mount_node.Settings(calibration=str(path))), MOUNT)
    for real in {"robot_ip": "robot"}, {"camera": "orbbec"}:
        with pytest.raises(InputError, match="needs calibration:=FILE"):
            mount_node.read_mount(mount_node.Settings(**real))
        with pytest.raises(InputError, match=r"c\.json: was made on the simulated rig"):
            mount_node.read_mount(mount_node.Settings(calibration=str(path), **real))


def test_the_mount_is_not_published_over_anothers(mount):
    (probe := Probe()).executor.add_node(mount)
    rival = TFMessage(transforms=[to_transform(header_at(0, "hand"), CAMERA_FRAME, MOUNT)])
    probe.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(rival)
    with closing(probe), pytest.raises(InputError, match=r"another node already hangs .* from 'hand'"):
        probe.until(lambda: False)
