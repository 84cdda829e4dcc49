"""What the tracker reports of one fruit."""

from dataclasses import dataclass

from fruit_core.arrays import Array
from fruit_core.categories import RIPE_FROM
from fruit_core.fruit import describe


@dataclass(frozen=True, eq=False)
class Track:
    id: int
    category: str
    ripeness: float
    score: float
    T_world_fruit: Array
    size: Array
    """Metres along the fruit's x, y and z."""
    covariance: Array
    """6x6 in ROS order, in the world frame."""
    lattice: Array
    stem_point: Array
    """Where the stem joins the body, in the world frame."""
    shape_revision: int
    """Changes only when the mesh has changed noticeably."""
    fine_lattice: Array | None = None
    """The fitted shape, which `lattice` only comes near."""

    @property
    def ripe(self) -> bool:
        return self.ripeness >= RIPE_FROM

    def describe(self) -> str:
        return describe(self.category, self.ripeness, self.T_world_fruit, self.size)
