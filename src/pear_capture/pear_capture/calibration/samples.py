"""What a calibration is solved from: pairs of an arm's pose and the board's pose in the image."""

from dataclasses import dataclass, field

import numpy as np

from fruit_core.arrays import Array

FEWEST = 8
LEAST_SWING = np.radians(5)


@dataclass(frozen=True)
class Samples:
    T_base_flange: Array = field(default_factory=lambda: np.empty((0, 4, 4)))
    T_camera_board: Array = field(default_factory=lambda: np.empty((0, 4, 4)))
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.T_base_flange)

    def __getitem__(self, chosen: Array) -> "Samples":
        return Samples(self.T_base_flange[chosen], self.T_camera_board[chosen], self.simulated)

    def plus(self, T_base_flange: Array, T_camera_board: Array) -> "Samples":
        return Samples(
            np.r_[self.T_base_flange, [T_base_flange]], np.r_[self.T_camera_board, [T_camera_board]], self.simulated
        )

    def swings(self) -> tuple[Array, Array]:
        """How far three directions of the flange swing about their means (radians, least first), and those (3, 3).

        The camera's offset along a direction shows only as that direction swings: with R the mean of the flange's
        rotation matrices, I - RᵀR is the information that one sample holds about the offset.
        """
        mean = self.T_base_flange[:, :3, :3].mean(axis=0)
        squares, directions = np.linalg.eigh(np.eye(3) - mean.T @ mean)
        return np.arcsin(np.sqrt(squares.clip(0, 1))), directions.T

    def objection(self) -> str | None:
        """Why these can't fix the mount, and what to do about it."""
        if len(self) < FEWEST:
            return f"{len(self)} poses are too few; take at least {FEWEST}, and better 20, with the board in view"
        swings, directions = self.swings()
        if swings[2] < LEAST_SWING:
            return (
                f"the flange hardly turns ({np.degrees(swings[2]):.1f}°), which leaves the camera's position unknown; "
                "add poses that tilt it by 20° or more about two different axes"
            )
        if swings[0] < LEAST_SWING:
            axis = directions[0] * np.sign(directions[0][abs(directions[0]).argmax()])
            x, y, z = axis.round(2) + 0
            return (
                f"the flange turns about one axis only, ({x:g}, {y:g}, {z:g}) in its own frame, which leaves the "
                "camera's position along it unknown; add poses that tilt that axis by 20° or more"
            )
        return None
