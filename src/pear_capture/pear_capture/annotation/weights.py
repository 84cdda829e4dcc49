"""How much each term of the joint optimisation counts."""

import math
from dataclasses import asdict, dataclass, replace

from fruit_core.errors import InputError


@dataclass(frozen=True)
class Weights:
    """Each term is first divided by its own measured noise, so 1 takes it at its word and 0 leaves it out."""

    vgg: float = 0.3
    colour: float = 0.3
    dice: float = 0.3
    distance: float = 0.3
    edge: float = 1.0
    depth: float = 1.0
    consistency: float = 1.0

    def __post_init__(self) -> None:
        for name, weight in asdict(self).items():
            if not (math.isfinite(weight) and 0 <= weight <= 1000):
                raise InputError(f"{name} must be between 0 and 1000, not {weight}")
        if not (self.dice or self.distance or self.edge):
            raise InputError("one of dice, distance and edge must be above 0")

    @classmethod
    def parse(cls, text: str) -> "Weights":
        """From `vgg=0,depth=2`. The others keep their defaults."""
        given, names = {}, asdict(cls())
        for part in text.split(","):
            name, _, value = (word.strip() for word in part.partition("="))
            if name not in names:
                raise InputError(f"unknown term {name!r}; choose from {', '.join(names)}")
            try:
                given[name] = float(value)
            except ValueError:
                raise InputError(f"{name} needs a number, as in {name}=0.5") from None
        return replace(cls(), **given)
