"""What a run is to record: a new plan, a saved one, or that of the recording it resumes."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from franka_arm.collision import CollisionModel
from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from pear_capture.calibration import Calibration
from pear_capture.calibration.solver import separation
from pear_capture.plan import Plan
from pear_capture.planning import make_plan, protects
from pear_capture.recording import MANIFEST, Recording
from pear_capture.recording_writer import refuse_occupied
from pear_capture.viewpoints import CENTRE, VIEWS, spheres

_SAME_MOUNT = 0.01, np.radians(5)


@dataclass(frozen=True)
class Request:
    folder: Path
    simulated: bool
    workcell: str = ""
    calibration: str = ""
    plan: str = ""
    views: int = 0
    """Zero for the plan's, the recording's or the usual number."""
    centre: str = ""
    """As "x,y,z". Empty for the plan's or the paper's, and the simulated object then lies at the paper's."""
    category: str = ""
    seed: int = 0

    @classmethod
    def from_options(cls, folder: Path, simulated: bool, options: object) -> "Request":
        """From a command's options or a node's parameters, which have the same names."""
        given = {spec.name: value for spec in fields(cls)[2:] if (value := getattr(options, spec.name))}
        return cls(folder, simulated, **given)


class Preparation:
    """Reads and checks all that it can at once, so that a wrong file is refused before anything connects."""

    def __init__(self, request: Request) -> None:
        self._request = request
        if not (request.simulated or request.calibration):
            raise InputError("a real arm needs a calibration; make one with pear-capture calibrate")
        self._calibration = (
            Calibration.read(request.calibration, not request.simulated) if request.calibration else None
        )
        cell = Workcell.read(request.workcell)
        if request.simulated and self._calibration and not _is_same_mount(self._calibration, cell):
            raise InputError(f"{request.calibration}: is not where the workcell puts the simulated camera")
        with blame("centre"):
            self._centre = np.array(request.centre.replace(",", " ").split() or CENTRE, float)
            if self._centre.shape != (3,) or not np.isfinite(self._centre).all():
                raise InputError(f"must be three numbers, not {request.centre!r}")
        self._plan = Plan.read(Path(request.plan)) if request.plan else None
        if self._plan and self._plan.simulated and not request.simulated:
            raise InputError(f"{request.plan}: was made with a simulated calibration; plan again with the real one")
        self._manifest: dict[str, Any] = {"simulated": request.simulated, "category": request.category}
        if request.simulated:
            self._manifest |= {"category": request.category or "apple", "seed": request.seed}
        refuse_occupied(request.folder)
        if Recording.is_at(request.folder):
            self._resume(Recording.open(request.folder))
        if self._plan:
            with blame(request.plan or request.folder):
                self._check_against_request(self._plan)
        else:
            _check_centre(self._centre, cell)

    def finish(self, workcell: Workcell) -> tuple[Plan, dict[str, Any]]:
        """The plan, checked against the workcell that the arm keeps to, and the recording's manifest."""
        request = self._request
        if self._calibration:
            if not _is_same_mount(self._calibration, workcell):
                raise InputError(f"{request.calibration}: the arm node has the camera elsewhere; give it this file too")
            workcell = replace(workcell, T_flange_camera=self._calibration.T_flange_camera)
        mount = workcell.T_flange_camera
        plan = self._plan or make_plan(workcell, spheres(request.views or VIEWS), self._centre)
        with blame(request.plan or (request.folder if self._plan else request.workcell or "the default workcell")):
            if not _is_same_mount(plan, workcell):
                raise InputError("was planned for another camera mount")
            _check(plan, workcell)
        if "plan" in self._manifest:
            if not np.allclose(mount, plan.T_flange_camera, atol=1e-9):
                raise InputError(f"{request.folder}: was started with another calibration; name a new folder")
            return plan, self._manifest
        plan = replace(plan, T_flange_camera=mount, workcell=request.workcell)
        return plan, self._manifest | {"plan": plan.as_dict()}

    def _check_against_request(self, plan: Plan) -> None:
        request = self._request
        if request.views not in (0, len(plan.views)):
            raise InputError(f"has {len(plan.views)} views, not {request.views}")
        if (request.centre or request.simulated) and not np.allclose(plan.centre, self._centre):
            raise InputError(f"is for centre {as_text(plan.centre)}; give that")
        if plan.workcell and not request.workcell:
            raise InputError(
                f"was planned in the workcell {plan.workcell}; give it, or the arm won't know its obstacles"
            )

    def _resume(self, recording: Recording) -> None:
        folder, manifest = recording.folder, recording.manifest
        if recording.simulated != self._request.simulated:
            kind = "simulated" if recording.simulated else "real"
            raise InputError(f"{folder}: holds a {kind} recording, which only the {kind} rig can resume")
        self._manifest["category"] = self._manifest["category"] or manifest.get("category")
        if changed := [
            f"{key} {manifest.get(key)}" for key, value in self._manifest.items() if manifest.get(key) != value
        ]:
            raise InputError(f"{folder}: was started with {' and '.join(changed)}; give that, or name a new folder")
        with blame(folder / MANIFEST):
            stored = Plan.from_dict(manifest["plan"])
        if self._plan and not np.array_equal(self._plan.joints, stored.joints):
            raise InputError(f"{folder}: was started with another plan; name a new folder")
        self._plan, self._manifest["plan"] = stored, manifest["plan"]


def as_text(centre: Array) -> str:
    return ",".join(map(str, centre.tolist()))


def _is_same_mount(mounted: Calibration | Plan, workcell: Workcell) -> bool:
    return bool(np.less(separation(mounted.T_flange_camera, workcell.T_flange_camera), _SAME_MOUNT).all())


def _check_centre(centre: Array, workcell: Workcell) -> None:
    if not protects(workcell, centre):
        raise InputError(f"no keep_out volume of the workcell holds an object at {as_text(centre)}; add one")


def _check(plan: Plan, workcell: Workcell) -> None:
    _check_centre(plan.centre, workcell)
    if lost := len(plan.views) - len(plan.joints):
        raise InputError(f"{lost} views are out of reach; see pear-capture plan")
    model, stops = CollisionModel(workcell), np.vstack([plan.park, plan.joints])
    for number in np.flatnonzero(~model.is_free(stops)):
        raise InputError(f"at {f'view {number}' if number else 'the park'}, {model.objection(stops[number])}")
