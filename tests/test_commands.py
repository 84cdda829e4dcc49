"""The README's commands, launch files and installs, each run as a user runs them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from fruit_core.processes import child_process
from fruit_ros import topics
from live import Probe
from seed_perception.benchmark import SAMPLE

ROOT = Path(__file__).parent.parent


def run(*command, cwd, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_demo_prints_live_poses_and_stops_cleanly_on_ctrl_c(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with child_process([ROOT / "run", "demo", "--frames", "1000"], cwd=tmp_path, **pipes) as demo:
        assert any(line.startswith("frame 12:") for line in demo.stdout)
        assert "strawberry  at" in demo.stdout.readline()
        family = psutil.Process(demo.pid).children(recursive=True)
        assert any("--headless-rendering" in process.cmdline() for process in family)
        os.killpg(demo.pid, signal.SIGINT)
        rest = demo.communicate(timeout=60)[0]
    assert demo.returncode == 0
    assert "Traceback" not in rest
    assert not any(process.is_running() for process in family)
    assert Image.open(tmp_path / "demo.gif").n_frames >= 4
    assert "fruit in the frame 'world'" in rest


def test_demo_sends_photos_through_the_node_and_ignores_a_sourced_ros(tmp_path, sample, detector):
    Image.fromarray(sample[:, 100:500]).save(tmp_path / "tall one.png")
    (tmp_path / "demo.gif").write_text("an earlier run")
    (tmp_path / "rclpy.py").write_text("raise SystemExit('the sourced ROS was imported')")
    sourced = {"PYTHONPATH": str(tmp_path), "AMENT_PREFIX_PATH": str(tmp_path), "RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}
    run(ROOT / "run", "demo", SAMPLE, "tall one.png", "--json", "out.json", cwd=tmp_path, env=os.environ | sourced)
    frames = json.loads((tmp_path / "out.json").read_text())["frames"]
    for frame, rgb in zip(frames, (sample, sample[:, 100:500]), strict=True):
        expected = [fruit.T_camera_fruit for fruit in detector.detect(rgb)]
        np.testing.assert_allclose([fruit["T_camera_fruit"] for fruit in frame["fruits"]], expected, atol=1e-4)
    assert (tmp_path / "demo.gif").read_text() == "an earlier run"
    assert Image.open(tmp_path / "demo-2.gif").n_frames == 2


@pytest.mark.skipif(not shutil.which("ros2"), reason="the ros2 command is not on PATH")
def test_launch_files_start_nodes_that_find_each_other():
    probe = Probe()
    launch = ["ros2", "launch", "--noninteractive"]
    with (
        child_process([*launch, "straw6d_sim", "sim.launch.py", f"namespace:={probe.namespace}", "seed:=3"]),
        child_process(
            [*launch, "seed_perception", "perception.launch.py", f"namespace:={probe.namespace}", "min_score:=0.6"]
        ),
    ):
        message = probe.until(lambda: probe.heard[topics.DETECTIONS])[0]
    probe.close()
    assert min(found.results[0].hypothesis.score for found in message.detections) >= 0.6


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_pip_install_detects_with_numpy_1_26_and_no_ros_or_torch(tmp_path, source):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    copy, scripts = tmp_path / "copy", tmp_path / "venv/bin"
    for name in run("git", "ls-files", "-z", cwd=ROOT, env=env).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path, env=env)
    if source == "wheel":
        run(scripts / "pip", "wheel", "--no-deps", copy, cwd=tmp_path, env=env)
        (package,) = tmp_path.glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"],
        ):
            run("git", *step, cwd=copy, env=env)
        package = f"git+{copy.as_uri()}"
    run(scripts / "pip", "install", "--no-compile", package, "numpy==1.26.4", cwd=tmp_path, env=env)
    shutil.rmtree(copy)
    installed = run(scripts / "pip", "freeze", cwd=tmp_path, env=env).lower()
    assert "numpy==1.26.4" in installed
    assert "torch" not in installed
    assert "rclpy" not in installed
    (tmp_path / "lens.yaml").write_text("{width: 800, height: 600, k: [700,0,400,0,700,300,0,0,1], d: [-0.1,0,0,0,0]}")
    run(
        scripts / "seed-perception",
        "detect",
        SAMPLE,
        "--camera",
        "lens.yaml",
        "--json",
        "out.json",
        cwd=tmp_path,
        env=env,
    )
    assert len(json.loads((tmp_path / "out.json").read_text())["frames"][0]["fruits"]) >= 10
