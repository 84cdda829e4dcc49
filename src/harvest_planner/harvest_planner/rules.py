"""What a harvest may do. docs/harvesting.md explains each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    ripe_from: float = 0.8
    ripeness_tolerance: float = 0.1
    most_doubt: float = 0.003
    """Metres: the standard deviation of a fruit's position, in its worst direction."""
    most_tilt_doubt: float = 0.17
    clearance: float = 0.002
    most_looks: int = 3
    most_attempts: int = 2
    speed_among_plants: float = 0.5
    use_pose: bool = True
    use_depth: bool = True
