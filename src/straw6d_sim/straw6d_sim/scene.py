"""A scene as plain data, which any renderer can draw. The world's z is up."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.meshes import Mesh

MAX_FRUIT = 127
"""Gazebo's labels have eight bits, and each fruit takes two."""


@dataclass(frozen=True, eq=False)
class Material:
    albedo: Array
    """An sRGB image."""
    roughness: float = 0.6
    normal_map: Array | None = None
    glows: bool = False
    """Shows its own colours whatever the light, and casts no shadow."""


@dataclass(frozen=True, eq=False)
class Part:
    mesh: Mesh
    material: Material
    T_world_part: Array = field(default_factory=lambda: np.eye(4))


@dataclass(frozen=True, eq=False)
class SceneFruit:
    category: str
    ripeness: float
    size: Array
    lattice: Array
    body: Part
    """In the fruit frame."""
    calyx: Part | None
    """With the stem: whatever belongs to the fruit but not to its box."""
    off_lattice: bool = False
    """No lattice made its body, and `lattice` is the nearest."""

    @property
    def T_world_fruit(self) -> Array:
        return self.body.T_world_part


@dataclass(frozen=True)
class Light:
    direction: Array
    colour: Array
    casts_shadows: bool


@dataclass(frozen=True)
class Scene:
    fruits: list[SceneFruit]
    scenery: list[Part]
    lights: list[Light]
    ambient: Array
    camera: Camera
    views: list[Array]
    """`T_world_camera` for each frame."""
    environment: Array | None = None
    """Linear radiance from each direction, which renderers other than Gazebo use in place of `ambient` and show
    behind the scenery. Its top row looks along +z, and its columns turn from +x toward +y."""
    splits: dict[str, Any] = field(default_factory=dict)
    """What a report may group a test scene by: its `setting`, and in `shapes` the kind of each fruit's body."""
