"""The planner node's parameters."""

from dataclasses import dataclass, fields

from fruit_ros.parameters import parameter
from harvest_planner.rules import Rules


@dataclass(frozen=True)
class Settings:
    robot_ip: str = parameter("", "Anything but empty makes it drive the real arm's actions")
    gripper: str = parameter("", "How the gripper picks; empty for harvest_gripper.yaml")
    gripper_action: str = parameter("", "Another server of fruit_interfaces/Grip, in place of the arm's own")
    row: str = parameter("", "Where fruit hangs and what is free; empty for harvest_row.yaml")
    autostart: bool = parameter(True, "Harvest once without waiting for a goal")
    plan_only: bool = parameter(False, "Treat every goal as plan-only")
    stale_after: float = parameter(1.0, "The age of tracks, in seconds, that stops a real arm", (0.1, 30))
    sim_stale_after: float = parameter(60.0, "As stale_after, for the simulated arm", (0.1, 600))
    ripe_from: float = parameter(Rules.ripe_from, "The ripeness from which fruit is wanted", (0, 1))
    ripeness_tolerance: float = parameter(Rules.ripeness_tolerance, "How far below that it may be read", (0, 0.3))
    most_doubt: float = parameter(Rules.most_doubt, "A picked fruit's position deviation in metres", (1e-4, 0.02))
    most_tilt_doubt: float = parameter(Rules.most_tilt_doubt, "That of its axis, in radians", (0.01, 1))
    clearance: float = parameter(Rules.clearance, "The least metres between the gripper and a hazard", (0, 0.005))
    most_looks: int = parameter(Rules.most_looks, "Extra looks at one fruit", (0, 20))
    most_attempts: int = parameter(Rules.most_attempts, "Attempts to pick one fruit", (1, 10))
    speed_among_plants: float = parameter(Rules.speed_among_plants, "The most m/s on the straight legs", (0.01, 1.7))
    use_pose: bool = parameter(True, "false takes each fruit to be upright and of a typical size")
    use_depth: bool = parameter(True, "false takes unseen space to be empty; refused with a real arm")

    @property
    def rules(self) -> Rules:
        return Rules(**{spec.name: getattr(self, spec.name) for spec in fields(Rules)})
