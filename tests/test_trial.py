"""`harvest-planner trial`: its records with a scripted arm, and one small trial over ROS."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image

from fruit_core.errors import InputError
from harvest_planner.cli import main
from harvest_planner.trial.scenes import Harvested, Trial
from test_judge import BASKET, CONFIG, HOME, berry, row, script

FIXED_KEYS = ("ripe_total", "ripe_reachable", "ripe_picked", "unripe_picked", "collisions")


@pytest.fixture
def trial(tmp_path):
    workcell = yaml.safe_load((CONFIG / "harvest_workcell.yaml").read_bytes())
    workcell["obstacles"] = [{"name": "basket", "box": BASKET.size.tolist(), "centre": BASKET.centre.tolist()}]
    (tmp_path / "cell.yaml").write_text(yaml.safe_dump(workcell))
    return Trial(tmp_path / "trial", 7, "sunlight", tmp_path / "cell.yaml", CONFIG / "harvest_gripper.yaml")


class ScriptedArm:
    """Picks the first of three ripe fruit, and crushes it in scene 8. Its planner claims more."""

    def __init__(self, stop_at=None):
        self.calls, self._stop_at = [], stop_at

    def __call__(self, arguments, max_fruit, log):
        self.calls.append(arguments)
        if arguments["seed"] == self._stop_at:
            raise KeyboardInterrupt
        row(berry(), berry((0, 0.1, 0)), berry((0, 0.2, 0))).write(log.parent)
        rows = script(gap=0.02) if arguments["seed"] == 8 else script()
        tracks = [{"position": (HOME + (0, 0.1, 0)).tolist(), "outcome": "<b>too uncertain"}]
        times = {"planning_seconds": 0.5, "planning_cpu_seconds": 0.25}
        planner = {"success": True, "message": "", "picked": 3, "fruits": tracks} | times
        return Harvested(np.c_[np.linspace(0, 2, len(rows)), rows], [(0.5, np.zeros((9, 16, 3), np.uint8))], planner)


def test_a_stopped_trial_resumes_and_reports_the_judges_counts(trial):
    with pytest.raises(KeyboardInterrupt):
        trial.run(2, ScriptedArm(stop_at=8))
    report = trial.run(2, arm := ScriptedArm())
    assert [(call["seed"], call["depth_lost"]) for call in arm.calls] == [(8, 0.5)]
    assert [report[key] for key in FIXED_KEYS] == [6, 6, 1, 0, 0]
    assert report["misses"] == {"planner: <b>too uncertain": 2, "not tracked as ripe": 2, "over-squeezed": 1}
    assert (report["arm_seconds_a_fruit"], report["planning_seconds_a_fruit"]) == pytest.approx((4, 1))
    assert json.loads((trial.folder / "report.json").read_text()) == report
    page = (trial.folder / "report.html").read_text()
    assert "scene-8/animation.gif" in page and "&lt;b&gt;too uncertain" in page and "<b>" not in page
    assert Image.open(trial.folder / "scene-7/animation.gif").n_frames > 5

    with pytest.raises(InputError, match="another input"):
        replace(trial, input="rgb").run(2, arm)
    trial.workcell.write_text(trial.workcell.read_text() + "clearance: 0.02\n")
    with pytest.raises(InputError, match="another workcell"):
        trial.run(2, arm)


@pytest.mark.parametrize("option, text", [("--gripper", "sqeeze: 0.1"), ("--workcell", None), ("--out", "mine")])
def test_a_bad_file_is_named_before_any_node_starts(tmp_path, monkeypatch, capsys, option, text):
    monkeypatch.chdir(tmp_path)
    if text:
        (tmp_path / "given").write_text(text)
    assert main(["trial", option, "given"]) == 1
    error = capsys.readouterr().err
    assert "given" in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["given"] * bool(text)


@pytest.mark.parametrize(
    "words, command",
    [("harvest --seed 2", "harvest-planner trial --seed 2"), ("harvest.jpg", "fruitpose-demo harvest.jpg")],
)
def test_the_harvest_demo_is_a_trial_and_photos_stay_photos(tmp_path, words, command):
    shutil.copy(CONFIG.parent / "run", tmp_path)
    shutil.copytree(CONFIG.parent / "env", tmp_path / "env")
    (tmp_path / "env/workspace.py").write_text(
        "import os, pathlib\nROOT, prepare = pathlib.Path(), dict\nos.execvpe = lambda _, words, __: print(*words)\n"
    )
    shown = subprocess.check_output([sys.executable, "run", "demo", *words.split()], cwd=tmp_path, text=True)
    assert shown.strip() == command


def test_a_small_trial_over_ros_picks_a_fruit(tmp_path):
    command = ["harvest-planner", "trial", "--seed", "1", "--max-fruit", "1", "--json", "out.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stderr
    report, log = json.loads((tmp_path / "out.json").read_text()), (tmp_path / "trial/scene-1/nodes.log").read_text()
    assert report["ripe_total"] >= 10 and report["ripe_reachable"] >= 0.6 * report["ripe_total"]
    assert [report[key] for key in FIXED_KEYS[2:]] == [1, 0, 0], log
    planner = report["scenes"][0]["planner"]
    assert planner["success"] and planner["picked"] == 1 and "came off" in log and "Traceback" not in log
    assert report["top_joint_speed"] <= 1 and report["within_joint_range"]
    assert Image.open(tmp_path / "trial/scene-1/animation.gif").n_frames > 10
