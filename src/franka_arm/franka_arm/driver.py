"""What the arm's rules need of whatever moves it."""

from dataclasses import dataclass
from typing import Protocol

from franka_arm.limits import Limits
from franka_arm.timing import Dynamics, Trajectory
from fruit_core.arrays import Array
from fruit_core.errors import InputError


class ArmError(InputError):
    """A goal was refused or cut short. docs/arm.md lists the codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, eq=False)
class ArmState:
    joints: Array
    velocities: Array
    mode: str
    """idle, moving, guiding, user_stop, reflex or other."""
    clock: float
    """The robot's own seconds."""


class Driver(Protocol):
    """Any call may raise ArmError."""

    limits: Limits
    server_version: int

    def connect(self) -> None: ...

    def state(self) -> ArmState: ...

    def start(self, trajectory: Trajectory, dynamics: Dynamics) -> None: ...

    def wait(self, seconds: float) -> bool:
        """Whether the motion ended within that time."""

    def stop(self) -> None:
        """Brake, and return once the motion has ended."""

    def recover(self) -> None:
        """Clear the robot's errors."""

    def close(self) -> None: ...


class Hand(Protocol):
    """Any call may raise ArmError."""

    def connect(self) -> None: ...

    def state(self) -> tuple[float, bool]:
        """The width, and whether something is held."""

    def start(self, width: float, speed: float, force: float) -> None: ...

    def wait(self, seconds: float) -> bool: ...

    def stop(self) -> None: ...

    def close(self) -> None: ...
