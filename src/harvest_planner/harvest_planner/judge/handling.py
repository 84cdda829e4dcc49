"""What the gripper's true motion does to the fruit: which it closes on, which comes off, and where it is let go."""

from dataclasses import dataclass, field

import numpy as np

from franka_arm.shapes import Box
from fruit_core.arrays import Array
from fruit_core.row_truth import RowTruth
from harvest_planner.judge import rule
from harvest_planner.judge.rule import Seat
from harvest_planner.tool import Tool

_JITTER = 0.0003
"""Fingers that move less than this are neither closing nor opening."""


@dataclass(eq=False)
class Attempt:
    """One closing of the fingers around a fruit. Its moments are steps of the path."""

    fruit: int
    began: int
    seat: Seat
    narrowest: float
    held: int | None = None
    came_off: int | None = None
    ended: int | None = None
    T_tool_fruit: Array = field(default_factory=lambda: np.eye(4))
    """While it is held."""
    severed: list[int] = field(default_factory=list)
    """The stems that the blade cut, but for the fruit's own."""
    torn: bool = False
    placed: bool = False

    def faults(self) -> list[str]:
        """All but touches."""
        if self.held is None:
            return ["not held"]
        found = {
            "wrong axis": self.seat.axis_error > rule.AXIS_TOLERANCE,
            "over-squeezed": self.narrowest < rule.LEAST_GAP * self.seat.width,
            "left on the plant": self.came_off is None,
            "torn off": self.torn,
            "not placed": self.came_off is not None and not self.placed,
        }
        return [fault for fault, applies in found.items() if applies]


class Handling:
    def __init__(self, truth: RowTruth, tool: Tool, basket: Box) -> None:
        self._truth, self._tool, self._basket = truth, tool, basket
        self._centres = np.array([fruit.centre for fruit in truth.fruits])
        self._widest = 0.0
        self.attempts: list[Attempt] = []

    @property
    def gone(self) -> list[int]:
        """The fruit that have left their plants."""
        return [attempt.fruit for attempt in self.attempts if attempt.came_off is not None]

    def follow(self, step: int, T_base_tool: Array, gap: float) -> None:
        closing = gap < self._widest - _JITTER
        self._widest = gap if closing else max(self._widest, gap)
        if self.attempts and (attempt := self.attempts[-1]).ended is None:
            attempt.narrowest = min(attempt.narrowest, gap)
            (self._close if attempt.held is None else self._carry)(attempt, step, T_base_tool, gap)
        elif closing:
            distances = np.linalg.norm(self._centres - T_base_tool[:3, 3], axis=1)
            distances[self.gone] = np.inf
            fruit = int(distances.argmin())
            if np.isfinite(distances[fruit]) and (seat := self._seat(fruit, T_base_tool, gap)):
                self.attempts.append(Attempt(fruit, step, seat, gap))

    def _seat(self, index: int, T_base_tool: Array, gap: float) -> Seat | None:
        fruit = self._truth.fruits[index]
        return rule.seat(self._tool, fruit, np.linalg.inv(T_base_tool) @ fruit.T_base_fruit, gap)

    def _close(self, attempt: Attempt, step: int, T_base_tool: Array, gap: float) -> None:
        seat = self._seat(attempt.fruit, T_base_tool, self._tool.hand.opening)
        if not seat or gap > attempt.narrowest + _JITTER:
            attempt.ended = step
            return
        attempt.seat = seat
        if gap > seat.width:
            return
        attempt.held = step
        attempt.T_tool_fruit = np.linalg.inv(T_base_tool) @ self._truth.fruits[attempt.fruit].T_base_fruit
        # It hangs, so the first finger to meet it swings it to the middle.
        attempt.T_tool_fruit[1, 3] -= seat.offset
        if self._tool.detach == "cut":
            cut = rule.stems_at_blade(self._tool, self._truth.stems, T_base_tool)
            attempt.severed = [index for index in cut if self._truth.stems[index].bears != (attempt.fruit,)]
            attempt.came_off = step if len(cut) > len(attempt.severed) else None

    def _carry(self, attempt: Attempt, step: int, T_base_tool: Array, gap: float) -> None:
        T_base_fruit = T_base_tool @ attempt.T_tool_fruit
        if gap > attempt.seat.width + _JITTER:
            attempt.ended, attempt.placed = step, rule.is_over(self._basket, T_base_fruit[:3, 3])
        elif attempt.came_off is None:
            home = self._truth.fruits[attempt.fruit].T_base_fruit
            moved = np.linalg.norm(T_base_fruit[:3, 3] - home[:3, 3])
            twisted = np.vdot(T_base_fruit[:3, :3], home[:3, :3]) <= 1 + 2 * np.cos(rule.TWIST)
            if self._tool.detach == "twist" and twisted and moved >= rule.PULL:
                attempt.came_off = step
            elif moved >= rule.TEAR:
                attempt.came_off, attempt.torn = step, True
