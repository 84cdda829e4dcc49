"""A trial's totals, and why each ripe fruit was missed."""

import math
import re
from collections import Counter
from typing import Any

from fruit_core.row_truth import RIPE

_COUNTS = ("ripe_total", "ripe_reachable", "ripe_picked", "unripe_picked", "half_ripe_picked", "collisions")
_SAME_FRUIT = 0.015
"""Metres between a track and the true fruit that it stands for, at most."""


def explain_misses(fruits: list[dict[str, Any]], tracks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The judge's fruit, each with `miss`. The planner's word is asked only where the fingers never closed on it."""
    return [fruit | {"miss": _miss(fruit, tracks)} for fruit in fruits]


def totals(scenes: list[dict[str, Any]]) -> dict[str, Any]:
    counts = {key: sum(scene[key] for scene in scenes) for key in _COUNTS}
    picked, planners = counts["ripe_picked"], [scene["planner"] for scene in scenes]
    misses = Counter(fruit["miss"] for scene in scenes for fruit in scene["fruits"] if fruit["miss"])
    return counts | {
        "picked_of_reachable": _ratio(picked, counts["ripe_reachable"]),
        "picked_of_ripe": _ratio(picked, counts["ripe_total"]),
        "arm_seconds_a_fruit": _ratio(sum(scene["arm_seconds"] for scene in scenes), picked),
        "planning_seconds_a_fruit": _ratio(sum(one["planning_seconds"] for one in planners), picked),
        "planning_cpu_seconds_a_fruit": _ratio(sum(one["planning_cpu_seconds"] for one in planners), picked),
        "top_joint_speed": max(scene["top_joint_speed"] for scene in scenes),
        "within_joint_range": all(scene["within_joint_range"] for scene in scenes),
        "scenes_stopped": sum(not one["success"] for one in planners),
        "misses": dict(misses.most_common()),
    }


def describe(scene: dict[str, Any]) -> str:
    line = (
        "{ripe_picked} of {ripe_total} ripe fruit picked ({ripe_reachable} reachable), {unripe_picked} unripe, "
        "{collisions} collisions, {arm_seconds:.0f} s of arm time"
    ).format(**scene)
    return line if scene["planner"]["success"] else f"{line}; the planner stopped: {scene['planner']['message']}"


def _miss(fruit: dict[str, Any], tracks: list[dict[str, Any]]) -> str | None:
    if fruit["picked"] or fruit["ripeness"] < RIPE:
        return None
    if fruit["attempts"]:
        # Without its number, so that like misses are counted together.
        return re.sub(r"(fruit|stem|post) \d.*", r"a \1", fruit["attempts"][-1]["faults"][0])
    if not fruit["reachable"]:
        return "unreachable"
    near = [(math.dist(track["position"], fruit["position"]), track["outcome"]) for track in tracks]
    distance, outcome = min(near, default=(math.inf, ""))
    return f"planner: {outcome}" if distance < _SAME_FRUIT else "not tracked as ripe"


def _ratio(amount: float, count: int) -> float | None:
    return amount / count if count else None
