"""A Panda or an FR3 and its hand, or franky-sim, through franky."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import franky
import numpy as np

from franka_arm.driver import ArmError, ArmState
from franka_arm.leading import STEP, horizon_seconds, leading_targets
from franka_arm.limits import FR3, PANDA
from franka_arm.timing import Dynamics, Trajectory
from franka_arm.workcell import Workcell

_GRASP_TOLERANCE = 0.01
_SERVER_VERSIONS = {"0.7": 3, "0.8": 4, "0.9": 5, "0.12": 6, "0.13": 7, "0.14": 8, "0.17": 9}
_MODES = {"Idle": "idle", "Move": "moving", "Guiding": "guiding", "UserStopped": "user_stop", "Reflex": "reflex"}


def server_version() -> int:
    """The one version of the robot's control interface that the installed build of franky speaks."""
    libfranka = version("franky-control").partition("+libfranka.")[2]
    return _SERVER_VERSIONS.get(libfranka.rpartition(".")[0], 10)


def robot_name() -> str:
    """Which robot speaks that version."""
    return "panda" if server_version() <= 5 else "fr3"


def probe(host: str) -> ArmState:
    """Connect, read the state and leave. Nothing moves, but franky sets its default collision thresholds."""
    with _explained(host):
        return _state(franky.Robot(host, realtime_config=franky.RealtimeConfig.Ignore))


class FrankyDriver:
    def __init__(
        self,
        host: str,
        workcell: Workcell,
        realtime: bool = True,
        thresholds: tuple[float, float] = (20.0, 20.0),
        simulated: bool = False,
    ) -> None:
        """`thresholds` are the joint torque and the force at which the robot's collision reflex stops it."""
        self._host, self._workcell, self._realtime, self._thresholds = host, workcell, realtime, thresholds
        self._robot: Any = None
        self.server_version = server_version()
        if not simulated and workcell.robot not in ("any", robot_name()):
            raise ArmError(
                "refused", f"the workcell's robot is {workcell.robot}, but franky is built for {robot_name()}"
            )
        self.limits = (
            workcell.limits if simulated else workcell.limits.within(PANDA if self.server_version <= 5 else FR3)
        )

    def connect(self) -> None:
        self.close()
        config = franky.RealtimeConfig.Enforce if self._realtime else franky.RealtimeConfig.Ignore
        with _explained(self._host):
            robot = franky.Robot(self._host, 1.0, *self._thresholds, realtime_config=config)
            # franky's defaults are those of the other robot, and it refuses more than them.
            for name in ("velocity", "acceleration", "jerk"):
                limit = getattr(robot, f"joint_{name}_limit")
                self.limits = replace(self.limits, **{name: np.minimum(getattr(self.limits, name), limit.max)})
                limit.set(getattr(self.limits, name))
            mass, centre, inertia = self._workcell.payload()
            robot.set_load(mass, centre.tolist(), inertia.ravel().tolist())
        self._robot = robot

    def state(self) -> ArmState:
        with _explained(self._host):
            return _state(self._robot)

    def start(self, trajectory: Trajectory, dynamics: Dynamics) -> None:
        horizon = franky.Duration(round(1000 * horizon_seconds(self.limits)))
        times = {"minimum_time": horizon, "max_total_duration": franky.Duration(round(1000 * STEP))}
        leads = [franky.JointWaypoint(q, **times) for q in leading_targets(trajectory, self.limits, dynamics.factor)]
        first, last = (franky.JointWaypoint(q) for q in trajectory.positions[[0, -1]])
        motion = franky.JointWaypointMotion([first, *leads, last], float(dynamics.factor))
        with _explained(self._host):
            self._robot.move(motion, asynchronous=True)

    def wait(self, seconds: float) -> bool:
        with _explained(self._host):
            return bool(self._robot.join_motion(seconds))

    def stop(self) -> None:
        with _explained(self._host):
            if self._robot.is_in_control:
                self._robot.move(franky.JointStopMotion(0.9), asynchronous=True)
            self._robot.join_motion()

    def recover(self) -> None:
        with _explained(self._host):
            if self._robot.has_errors and not self._robot.recover_from_errors():
                raise ArmError("reflex", "the robot's errors could not be cleared; look in Desk")

    def close(self) -> None:
        self._robot = None


class FrankyHand:
    def __init__(self, host: str) -> None:
        self._host = host
        self._hand: Any = None
        self._motion: Any = None

    def connect(self) -> None:
        self.close()
        with _explained(f"the hand at {self._host} (hand:=false goes without)"):
            self._hand = franky.Gripper(self._host)

    def state(self) -> tuple[float, bool]:
        with _explained("the hand"):
            state = self._hand.state
        return state.width, state.is_grasped

    def start(self, width: float, speed: float, force: float) -> None:
        self._must_arrive = not force
        if force:
            self._motion = self._hand.grasp_async(width, speed, force, _GRASP_TOLERANCE, _GRASP_TOLERANCE)
        else:
            self._motion = self._hand.move_async(width, speed)

    def wait(self, seconds: float) -> bool:
        with _explained("the hand"):
            if not self._motion.wait(seconds):
                return False
            if not self._motion.get() and self._must_arrive:
                raise ArmError("blocked", "the fingers did not reach that width")
        return True

    def stop(self) -> None:
        with _explained("the hand"):
            self._hand.stop()
        with suppress(ArmError):
            self.wait(2)

    def close(self) -> None:
        self._hand = self._motion = None


def _state(robot: Any) -> ArmState:
    state = robot.state
    return ArmState(
        np.array(state.q), np.array(state.dq), _MODES.get(state.robot_mode.name, "other"), state.time.to_sec()
    )


@contextmanager
def _explained(host: str) -> Iterator[None]:
    """franky's exceptions have no common base, and some are plain RuntimeErrors."""
    try:
        yield
    except franky.RealtimeException as error:
        advice = "the arm needs a PREEMPT_RT kernel and real-time priority; realtime:=false goes without"
        raise ArmError("refused", f"{_line(error)} ({advice})") from None
    except franky.IncompatibleVersionException as error:
        raise ArmError(
            "refused", f"{host}: {_line(error)} (docs/install.md names the build of franky to use)"
        ) from None
    except (franky.ControlException, franky.CommandException, franky.GripperException) as error:
        text = _line(error)
        code = "user_stop" if "user stop" in text.lower() else "reflex" if "reflex" in text.lower() else "fault"
        raise ArmError(code, f"{host}: {text}") from None
    except (franky.NetworkException, franky.ProtocolException, franky.Exception, RuntimeError) as error:
        code = "fault" if "Motion planner" in str(error) else "link_lost"
        raise ArmError(code, f"{host}: {_line(error)}") from None


def _line(error: Exception) -> str:
    return " ".join(str(error).partition("control_command_success_rate")[0].split())
