"""The simulated arm's physics: franky-sim's MuJoCo model under a model-based joint controller, as a Franka has."""

from importlib.resources import files
from xml.etree import ElementTree

import mujoco
import numpy as np

from fruit_core.arrays import Array

STEP_MS = 4
_STEP = STEP_MS / 1000
_GAIN = 0.5
"""The share of the position error that is removed in one step."""
_TORQUES = np.array([87.0, 87, 87, 87, 12, 12, 12])


class Body:
    """Inertia, gravity, friction and torque limits act. Contacts don't: the path that it takes is audited instead."""

    def __init__(self, joints: Array) -> None:
        root = ElementTree.fromstring(files("franky_sim").joinpath("assets/fr3.xml").read_bytes())
        unused = ("asset", "geom", "actuator", "tendon", "equality", "contact", "keyframe")
        for parent in list(root.iter()):
            parent[:] = [child for child in parent if child.tag not in unused and child.get("class") != "finger"]
        self._model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))
        self._model.opt.timestep = _STEP
        self._data, self._torque = mujoco.MjData(self._model), np.zeros(7)
        self.joints, self.velocities = self._data.qpos, self._data.qvel
        self._bias, self._applied = self._data.qfrc_bias, self._data.qfrc_applied
        self.place(joints)

    def place(self, joints: Array) -> None:
        self.joints[:], self.velocities[:], self._target = joints, 0, np.array(joints)

    def step(self, target: Array) -> None:
        """Try to be at `target` one step from now."""
        self._drive((target - self._target + _GAIN * (self._target - self.joints)) / _STEP)
        self._target = target

    def brake(self) -> None:
        self._drive(0.8 * self.velocities)
        self._target = self.joints.copy()

    def is_still(self) -> bool:
        return bool(np.abs(self.velocities).max() < 0.002)

    def _drive(self, velocities: Array) -> None:
        mujoco.mj_step1(self._model, self._data)
        mujoco.mj_mulM(self._model, self._data, self._torque, (velocities - self.velocities) / _STEP)
        np.minimum(np.maximum(self._torque + self._bias, -_TORQUES), _TORQUES, out=self._applied)
        mujoco.mj_step2(self._model, self._data)
