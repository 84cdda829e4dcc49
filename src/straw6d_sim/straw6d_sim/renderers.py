"""The renderers by name. Each is imported only when asked for, since each needs a package that the others don't."""

from contextlib import AbstractContextManager
from typing import Protocol

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from straw6d_sim.gazebo import Gazebo
from straw6d_sim.scene import Scene

RENDERERS = ("gazebo", "mitsuba", "opengl")
SAMPLES = 4
"""Paths that Mitsuba traces for each pixel, unless told otherwise."""
# Other servers use the cores while one waits, so polling less often costs nothing.
_POLL_PERIOD = 0.08


class Renderer(Protocol):
    def render(self, T_world_camera: Array) -> tuple[Array, Array, Array]:
        """Colour, depth in metres (zero for none) and the instance image of one view."""


def open_renderer(name: str, scene: Scene, samples: int = SAMPLES) -> AbstractContextManager[Renderer]:
    if name == "gazebo":
        return Gazebo(scene, poll_period=_POLL_PERIOD)
    try:
        if name == "mitsuba":
            from straw6d_sim.path_tracer import Mitsuba

            return Mitsuba(scene, samples)
        from straw6d_sim.opengl import OpenGL

        return OpenGL(scene)
    except ModuleNotFoundError as error:
        raise InputError(f"--renderer {name} needs {error.name}, which the `render` extra has") from error
