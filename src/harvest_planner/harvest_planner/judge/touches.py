"""Everything that the robot, or the fruit in its fingers, touched and should not have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from franka_arm.kinematics import flange_pose
from fruit_core.arrays import Array
from fruit_core.row_truth import RowTruth
from harvest_planner.judge.handling import Attempt
from harvest_planner.judge.solids import FINGERS, Solid, Solids, stem_name
from harvest_planner.tool import Tool

_BATCH = 2048
_ONE_TOUCH = 20
"""Contacts with one thing at most this many steps apart are one touch."""
_SELF_EVERY = 5
_LET_GO, _BACKED_OFF = 0.003, 0.08
"""Metres that the tool moves after an attempt before its fruit, and then that fruit's stem, count again."""


@dataclass(frozen=True)
class Touch:
    first: int
    last: int
    part: str
    thing: str


def find_touches(
    truth: RowTruth, solids: Solids, tool: Tool, joints: Array, gaps: Array, attempts: list[Attempt]
) -> list[Touch]:
    flanges = flange_pose(joints)
    tools = flanges @ tool.T_flange_tool
    allowed = _Allowed(attempts, tools[:, :3, 3])
    contacts = [
        (step, mover.name, still.name)
        for step, mover, still in _contacts(solids, joints, flanges, tools, gaps, attempts)
        if not allowed(step, mover, still)
    ]
    meetings = _SELF_EVERY * np.flatnonzero(solids.meets_itself(joints[::_SELF_EVERY]))
    contacts += [(int(step), "arm", "itself or the work volume's edge") for step in meetings]
    for attempt in attempts:
        contacts += [(attempt.held or 0, "blade", stem_name(index, truth.stems[index])) for index in attempt.severed]
    touches: list[Touch] = []
    for step, part, thing in sorted(contacts, key=lambda contact: (contact[2], contact[0])):
        if touches and touches[-1].thing == thing and step <= touches[-1].last + _ONE_TOUCH:
            touches[-1] = replace(touches[-1], last=step)
        else:
            touches.append(Touch(step, step, part, thing))
    return sorted(touches, key=lambda touch: touch.first)


def _contacts(
    solids: Solids, joints: Array, flanges: Array, tools: Array, gaps: Array, attempts: list[Attempt]
) -> Iterator[tuple[int, Solid, Solid]]:
    for start in range(0, len(joints), _BATCH):
        steps = slice(start, start + _BATCH)
        robot = solids.tool(flanges[steps], gaps[steps]) + solids.links(joints[steps])
        yield from ((start + step, mover, still) for step, mover, still in solids.touched(robot))
    for attempt in attempts:
        if attempt.held is not None:
            poses = tools[attempt.held : attempt.ended] @ attempt.T_tool_fruit
            carried = replace(solids.fruits[attempt.fruit], name="the carried fruit", poses=poses)
            yield from ((attempt.held + step, mover, still) for step, mover, still in solids.touched([carried]))


class _Allowed:
    """Contacts with a fruit that is being picked or is no longer there, and with its own stem."""

    def __init__(self, attempts: list[Attempt], tool_places: Array) -> None:
        count, since = len(tool_places), 0
        self._absent: list[tuple[int, range]] = []
        self._in_fingers: list[tuple[int, range]] = []
        self._own_stem: list[tuple[int, range]] = []
        for attempt in attempts:
            end = count - 1 if attempt.ended is None else attempt.ended
            moved = np.r_[np.linalg.norm(tool_places[end:] - tool_places[end], axis=1), np.inf]
            if attempt.held is not None:
                self._absent.append(
                    (attempt.fruit, range(attempt.held, end + 1 if attempt.came_off is None else count))
                )
            self._in_fingers.append((attempt.fruit, range(attempt.began, end + (moved > _LET_GO).argmax())))
            self._own_stem.append((attempt.fruit, range(since, end + (moved > _BACKED_OFF).argmax())))
            since = end

    def __call__(self, step: int, mover: Solid, still: Solid) -> bool:
        if still.fruit is None:
            return any(fruit in still.bears and step in steps for fruit, steps in self._own_stem)
        spells = self._absent + self._in_fingers if mover.name in FINGERS else self._absent
        return any(fruit == still.fruit and step in steps for fruit, steps in spells)
