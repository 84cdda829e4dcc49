"""The checks of `pear-capture doctor` that need no running node. None moves the arm."""

import os
import resource
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from fruit_core.arrays import Array
from fruit_core.charuco import Board
from fruit_core.errors import InputError
from fruit_core.shots import Shot
from fruit_core.transforms import apply
from pear_capture.calibration import Calibration
from pear_capture.calibration.solver import separation

Status = Literal["ok", "warning", "failed", "skipped"]
Finding = tuple[Status, str]

_ORBBEC, _FEMTO_BOLT, _USB_3 = "2bc5", "066b", 5000
_OLDEST_FIRMWARE = (1, 1, 2)
_TOP_PRIORITY = 99
_LEAST_DEPTH, _POOR_DEPTH, _DEPTH_BIAS = 0.05, 0.5, 0.015
_SAME_MOUNT = 1e-4
_MODE_ADVICE = {
    "guiding": "let go of the guiding buttons",
    "user_stop": "release the user stop before a run",
    "reflex": "a reflex has stopped it; clear the cause",
    "other": "unlock the joints and activate FCI in Desk",
}


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str

    @classmethod
    def of(cls, name: str, examine: Callable[[], Finding]) -> "Check":
        """What stops one check fails that one, and the rest go on."""
        try:
            return cls(name, *examine())
        except (InputError, OSError) as error:
            return cls(name, "failed", " ".join(str(error).split()))


def kernel(needed: bool, root: Path = Path("/")) -> Finding:
    """The two things that libfranka itself asks for."""
    flag, faults = root / "sys/kernel/realtime", []
    if not flag.exists() or flag.read_text().strip() != "1":
        faults.append(f"{os.uname().release} is not a PREEMPT_RT kernel")
    if os.geteuid() and 0 <= (limit := resource.getrlimit(resource.RLIMIT_RTPRIO)[0]) < _TOP_PRIORITY:
        faults.append(f"rtprio is {limit}, not {_TOP_PRIORITY} (see /etc/security/limits.conf)")
    if not faults:
        return "ok", "PREEMPT_RT, with real-time priority"
    return ("failed" if needed else "warning"), f"{', and '.join(faults)}, which a real arm needs"


def robot(server_version: int, mode: str) -> Finding:
    if not server_version:
        return "ok", "driven through its own controller"
    version = f"{'a Panda' if server_version <= 5 else 'an FR3'} with server version {server_version}, as franky needs"
    return ("warning", f"{version}; {_MODE_ADVICE[mode]}") if mode in _MODE_ADVICE else ("ok", version)


def usb(root: Path = Path("/")) -> Finding:
    """From sysfs, so it works while the camera is in use, and where the SDK would only say that there is none."""
    vendors = sorted(root.glob("sys/bus/usb/devices/*/idVendor"))
    cameras = [vendor.parent for vendor in vendors if vendor.read_text().strip() == _ORBBEC]
    if not cameras:
        return "failed", "no Orbbec camera is on USB; check its cable and its power supply"
    for camera in cameras:
        product, speed, bus, number = (
            (camera / name).read_text().strip() for name in ("idProduct", "speed", "busnum", "devnum")
        )
        if product != _FEMTO_BOLT:
            continue
        if float(speed) < _USB_3:
            return "failed", f"the Femto Bolt has a {speed} Mbit/s link; it needs a USB 3 port and cable"
        if not os.access(root / (device := f"dev/bus/usb/{int(bus):03}/{int(number):03}"), os.R_OK | os.W_OK):
            return "failed", f"/{device} can't be opened; install Orbbec's udev rules and plug the camera in again"
        return "ok", f"a Femto Bolt at {speed} Mbit/s"
    return "warning", "the Orbbec camera on USB is not a Femto Bolt"


def camera(shot: Shot, facts: Mapping[str, str]) -> Finding:
    """`facts` are from the Orbbec node's diagnostics, if that is the camera."""
    lens = shot.camera
    detail = f"{lens.width}x{lens.height}, focal length {lens.fx:.0f} px"
    if firmware := facts.get("firmware"):
        detail += f", firmware {firmware}"
        if tuple(int(part) for part in firmware.split(".") if part.isdigit()) < _OLDEST_FIRMWARE:
            return "failed", f"{detail}; update it to 1.1.3"
    if not 10 < (brightness := shot.rgb.mean()) < 245:
        return "warning", f"{detail}; the image is almost {'black' if brightness < 128 else 'white'}"
    return "ok", detail


def depth(shot: Shot, board: Board) -> Finding:
    """With the board in view, depth is also held against the board's distance by colour."""
    assert shot.depth
    columns, rows = (np.linspace(0, size - 1, 40) for size in (shot.camera.width, shot.camera.height))
    metres = shot.depth.at(shot.camera.rays(np.dstack(np.meshgrid(columns, rows))))
    detail = f"covers {(share := np.mean(metres > 0)):.0%} of the image"
    if share < _POOR_DEPTH:
        advice = "the wide mode sees nothing nearer than 0.25 m, and the narrow one 0.5 m"
        return ("failed" if share < _LEAST_DEPTH else "warning"), f"{detail}; {advice}"
    detail += f", at a median of {np.median(metres[metres > 0]):.2f} m"
    if sighting := board.find(shot.rgb, shot.camera):
        corners = apply(sighting.T_camera_board, sighting.points)
        if (found := shot.depth.at(corners)).any():
            bias = np.median((found - corners[:, 2])[found > 0])
            detail += f", and is {1000 * bias:+.0f} mm off the board"
            if abs(bias) > _DEPTH_BIAS:
                return "warning", f"{detail}; check the size of its squares"
    return "ok", detail


def calibration(path: Path | None, real: bool, T_flange_camera_on_tf: Array | None) -> Finding:
    if path is None and not real:
        return "skipped", "the simulated rig needs none"
    if path is None:
        return "warning", "none given; make one with pear-capture calibrate, and pass it as --calibration"
    read = Calibration.read(path, real)
    if T_flange_camera_on_tf is not None:
        shift, turn = map(float, separation(read.T_flange_camera, T_flange_camera_on_tf))
        if max(shift, turn) > _SAME_MOUNT:
            return "failed", f"TF has another mount than {path}, {1000 * shift:.1f} mm and {np.degrees(turn):.2f}° away"
    detail = f"the camera is {1000 * np.linalg.norm(read.T_flange_camera[:3, 3]):.0f} mm from the flange"
    if "held_out_mm" in read.report:
        detail += f"; held-out poses missed by {read.report['held_out_mm']['median']:.1f} mm"
    warnings = read.report.get("warnings", [])
    return ("warning" if warnings else "ok"), "; ".join([detail, *warnings])
