"""What the detector reports of one fruit."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fruit_core.arrays import Array
from fruit_core.fruit import Fruit

if TYPE_CHECKING:
    from seed_perception.fit.bodies import Bodies
    from seed_perception.fit.sightings import Sightings


@dataclass(frozen=True, eq=False)
class Detection(Fruit):
    score: float
    covariance: Array
    """6x6 in ROS order, in the camera's frame."""
    side_doubts: Array
    """The relative doubt of each side in `size`, were the distance known."""
    mask: Array
    """How likely each pixel of the crop that `Views.aimed` cuts for its box is to show the body. May be empty."""
    fine_lattice: Array | None = None
    """The shape that depth showed, which `lattice` only comes near. None if it wasn't fitted to depth."""
    evidence: "tuple[Bodies, Sightings] | None" = field(default=None, repr=False)
    """What that fit found and what it rests on, for the tracker to fuse with other views."""
