"""The arm and the camera of a live calibration, over ROS."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from franka_arm.kinematics import apart, flange_pose
from franka_arm.nodes.client import ArmClient, ArmError
from fruit_core.arrays import Array
from fruit_core.charuco import Board
from fruit_core.errors import InputError
from fruit_ros.isolation import isolated
from pear_capture.calibration.samples import Samples
from pear_capture.calibration.saved import write_poses
from pear_capture.nodes.calibration_graph import START_UP, Graph, own_node
from pear_capture.nodes.frames import FrameSource

_STILL, _FIND_RUNNING = 0.0003, 20.0
# A real wrist rings for a moment after the joints have stopped.
_SETTLE = 0.3


class LiveRig:
    """Saves the poses in `folder` after each sample, so that a run that stops has lost nothing."""

    def __init__(
        self, arm: ArmClient, frames: FrameSource, board: Board, folder: Path, say: Callable[[str], object]
    ) -> None:
        if frames.simulated != arm.simulated:
            kinds = ("simulated", "real") if frames.simulated else ("real", "simulated")
            raise InputError("the camera is {} but the arm is {}".format(*kinds))
        self.samples = Samples(simulated=arm.simulated)
        self.arm, self._frames, self._board, self._folder, self._say = arm, frames, board, folder, say

    def joints(self) -> Array:
        return self.arm.joints()

    def follow(self, path: Array) -> None:
        self.arm.follow(path, from_simulation=self._frames.simulated)

    def look(self) -> bool:
        before, simulated = self.joints(), self.arm.simulated
        shot = self._frames.shot(time.time() + _SETTLE * (not simulated), 120 if simulated else 20, self.arm.render)
        if apart(before, after := self.joints()) > _STILL:
            self._say("no sample: the arm moved")
        elif not (sighting := self._board.find(shot.rgb, shot.camera)):
            self._say("no sample: too little of the board is in view")
        else:
            self.samples = self.samples.plus(flange_pose(after), sighting.T_camera_board)
            write_poses(self._folder, self.samples)
            self._say(f"pose {len(self.samples)}: {len(sighting.points)} corners")
            return True
        return False

    def wait_for_person(self, namespace: str, check: Callable[[], object]) -> None:
        """An earlier confirmation doesn't count: it was not for this start."""
        self.arm.pause()
        domain = os.environ.get("ROS_DOMAIN_ID")
        command = f"ROS_DOMAIN_ID={domain} " * bool(domain) + "pear-capture confirm"
        command += f" --namespace {namespace}" * bool(namespace)
        self._say(f"Guide the camera to about 0.4 m above the board, stand clear, and run: {command}")
        while not self.arm.is_confirmed():
            check()
            with suppress(ArmError):
                self.arm.wait_until_confirmed(1)


@contextmanager
def live_rig(
    given: Mapping[str, object], namespace: str, board: Board, folder: Path, say: Callable[[str], object], moves: bool
) -> Iterator[LiveRig]:
    """Start the nodes that `given` chooses, if any. With `moves`, a real arm's rig comes once it is confirmed."""
    simulated = {"simulated": True, "real": False}.get(str(given.get("arm")))
    with ExitStack() as stack:
        if simulated:
            stack.enter_context(isolated())
        graph = Graph(stack, given)
        node = stack.enter_context(own_node("calibrate", namespace))
        try:
            timeout = _FIND_RUNNING if simulated is None else START_UP
            arm = stack.enter_context(graph.arm(node, simulated, timeout))
            frames = stack.enter_context(FrameSource(node, use_depth=False))
            frames.wait(_FIND_RUNNING if given.get("camera") == "external" else timeout, graph.check)
            rig = LiveRig(arm, frames, board, folder, say)
            if moves and not arm.simulated:
                rig.wait_for_person(namespace, graph.check)
            yield rig
        except InputError:
            # A node's own last words say more than its silence does.
            graph.check()
            raise
