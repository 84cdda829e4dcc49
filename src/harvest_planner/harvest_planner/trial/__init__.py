"""Simulated harvests over several scenes: their records, report and animations."""

INPUTS: dict[str, dict[str, object]] = {
    "everything": {},
    "position": {"use_pose": False},
    "rgb": {"use_depth": False},
    "sunlight": {"depth_lost": 0.5},
}
"""The launch arguments of each condition."""
