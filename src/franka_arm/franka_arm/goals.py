"""What a client asks of the arm, and what came of it. The fields are those of the Move and Grip actions."""

from dataclasses import dataclass

from fruit_core.arrays import Array


@dataclass(frozen=True, eq=False)
class MoveGoal:
    joints: Array | None = None
    path: Array | None = None
    speeds: Array | None = None
    dynamics: float = 0
    tool_speed: float = 0
    from_real_data: bool = False
    client: str = ""


@dataclass(frozen=True, eq=False)
class Moved:
    joints: Array
    rest_time: float
    arm_time: float
    planning_time: float
    deviation: float
    path: Array


@dataclass(frozen=True)
class GripGoal:
    width: float
    speed: float = 0.1
    force: float = 0
    from_real_data: bool = False
    client: str = ""


@dataclass(frozen=True)
class Gripped:
    width: float
    holding: bool
    arm_time: float
