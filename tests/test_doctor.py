import json

import numpy as np
import pytest

from franka_arm.workcell import DEFAULT_MOUNT
from fruit_core.camera import Camera
from fruit_core.charuco import Board
from fruit_core.depth import DepthImage
from fruit_core.shots import Shot
from fruit_core.transforms import rigid
from pear_capture import doctor
from pear_capture.calibration import Calibration
from pear_capture.cli import main


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def test_a_real_arm_needs_a_real_time_kernel_and_priority(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor.os, "geteuid", lambda: 1000)
    monkeypatch.setattr(doctor.resource, "getrlimit", lambda _: (0, 0))
    status, detail = doctor.kernel(True, tmp_path)
    assert status == "failed" and "not a PREEMPT_RT kernel" in detail and "rtprio is 0" in detail
    assert doctor.kernel(False, tmp_path)[0] == "warning"
    monkeypatch.setattr(doctor.resource, "getrlimit", lambda _: (99, 99))
    assert doctor.kernel(True, machine(tmp_path, {"sys/kernel/realtime": 1}))[0] == "ok"


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({}, "ok", "5000 Mbit/s"),
        ({"speed": 480}, "failed", "USB 3 port"),
        ({"devnum": 5}, "failed", "udev rules"),
        ({"idVendor": "046d"}, "failed", "no Orbbec camera"),
        ({"idProduct": "0800"}, "warning", "not a Femto Bolt"),
    ],
)
def test_usb(tmp_path, change, status, words):
    device = {"idVendor": "2bc5", "idProduct": "066b", "speed": 5000, "busnum": 2, "devnum": 4} | change
    files = {f"sys/bus/usb/devices/2-1/{name}": text for name, text in device.items()} | {"dev/bus/usb/002/004": ""}
    found = doctor.usb(machine(tmp_path, files))
    assert found[0] == status and words in found[1]


@pytest.mark.parametrize(
    ("metres", "status", "words"),
    [(0.4, "ok", "0 mm off the board"), (0.43, "warning", "+30 mm off"), (0.0, "failed", "covers 0%")],
)
def test_depth_is_held_against_the_board(metres, status, words):
    camera = Camera.centred(400, 320, 640)
    rgb, depth = np.dstack([Board().image(40)] * 3), DepthImage(np.full((320, 400), metres), camera)
    found = doctor.depth(shot := Shot("", rgb, camera, depth), Board())
    assert found[0] == status and words in found[1]
    assert [doctor.camera(shot, {"firmware": version})[0] for version in ("1.0.9", "1.1.3")] == ["failed", "ok"]


def test_the_calibration_must_be_the_one_on_tf(tmp_path):
    Calibration(DEFAULT_MOUNT, False).write(path := tmp_path / "c.json")
    assert doctor.calibration(path, True, DEFAULT_MOUNT)[0] == "ok"
    status, detail = doctor.calibration(path, True, DEFAULT_MOUNT @ rigid(np.eye(3), [0.002, 0, 0]))
    assert status == "failed" and "2.0 mm" in detail


def test_each_fault_is_reported_and_the_rest_go_on(tmp_path, capsys):
    Calibration(DEFAULT_MOUNT, True).write(path := tmp_path / "c.json")
    arguments = ["--camera", "external", "--timeout", "0.2", "--calibration", path, "--json", tmp_path / "r.json"]
    assert main(["doctor", *map(str, arguments)]) == 1
    checks = {check["name"]: check for check in json.loads((tmp_path / "r.json").read_text())["checks"]}
    assert [*checks] == ["kernel", "robot", "usb", "camera", "depth", "tf", "calibration"]
    assert "no camera publishes" in checks["camera"]["detail"] and "simulated rig" in checks["calibration"]["detail"]
    assert capsys.readouterr().err.endswith("camera, calibration\n")
