"""A plan in 3D: the views, the camera's way between them, the parked arm and the workcell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from franka_arm.collision import CollisionModel
from franka_arm.kinematics import flange_pose, link_poses
from franka_arm.paths import densify
from franka_arm.shapes import Box, Shape
from fruit_core.arrays import Array
from fruit_core.drawing import BOX_EDGES
from fruit_core.files import replacing
from fruit_core.transforms import apply
from pear_capture.plan import Plan

_FRUSTUM = 0.022 * np.array([[0, 0, 0], [-0.8, -0.5, 1], [0.8, -0.5, 1], [0.8, 0.5, 1], [-0.8, 0.5, 1]])
_FRUSTUM_EDGES = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1)]
_EYES = ((24, -125), (90, -90))
"""Elevation and azimuth in degrees."""


def draw_plan(path: Path, plan: Plan, model: CollisionModel, paths: Sequence[Array]) -> None:
    figure = Figure(figsize=(12, 5.6), dpi=90, layout="constrained")
    for column, eye in enumerate(_EYES, 1):
        axes = figure.add_subplot(1, len(_EYES), column, projection="3d", proj_type="ortho", computed_zorder=False)
        _draw(axes, plan, model, paths)
        axes.view_init(*eye)
    figure.axes[-1].set(zticks=[], zlabel="")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower())


def _draw(axes: Any, plan: Plan, model: CollisionModel, paths: Sequence[Array]) -> None:
    def lines(segments: Array, colour: str, label: str | None = None, width: float = 0.8) -> None:
        if len(segments := np.reshape(segments, (-1, 2, 3))):
            axes.add_collection3d(Line3DCollection(segments, colors=colour, linewidths=width, label=label))

    arm = link_poses(plan.park)[:, :3, 3]
    places = np.array([view.viewpoint.position(plan.centre) for view in plan.views])
    swept = np.concatenate([plan.park[None], *(densify(path, 0.02) for path in paths)])
    way = (flange_pose(swept) @ plan.T_flange_camera)[:, :3, 3]
    shown = np.vstack([arm, places, way, plan.centre + 0.2 * np.eye(3), plan.centre])
    low, high = shown.min(0) - 0.05, shown.max(0) + 0.05
    for shape in model.shapes:
        is_solid = any(shape is obstacle for obstacle in model.workcell.obstacles)
        lines(_outline(shape).clip(low, high), "tan" if is_solid else "yellowgreen")
    axes.plot(*arm.T, "o-", color="grey", linewidth=5, label="parked arm")
    lines(np.array([_outline(box.moved(flange_pose(plan.park))) for box in model.tool]), "grey")
    axes.plot(*way.T, color="silver", linewidth=1, label="tour")
    frusta = apply(plan.camera_poses, _FRUSTUM)[:, _FRUSTUM_EDGES]
    moved = np.array([view.moved for view in plan.views if view.joints is not None], bool)
    lines(frusta[~moved], "tab:blue", "view")
    lines(frusta[moved], "tab:orange", "moved view", 1.6)
    if len(lost := places[[view.joints is None for view in plan.views]]):
        axes.plot(*lost.T, "x", color="tab:red", label="out of reach")
    axes.plot(*plan.centre[:, None], "o", color="green", markersize=9, label="object in its keep-out volume")
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    axes.set(xlabel="x (m)", ylabel="y (m)", zlabel="z (m)")
    axes.locator_params(nbins=5)
    axes.set_box_aspect(high - low, zoom=1.1)


def _outline(shape: Shape) -> Array:
    """Segments (n, 2, 3): a box's edges, or three circles of a sphere."""
    if isinstance(shape, Box):
        return shape.corners()[BOX_EDGES]
    turns = np.linspace(0, 2 * np.pi, 49)
    circle = shape.radius * np.c_[np.cos(turns), np.sin(turns), 0 * turns]
    circles = shape.centre + np.array([np.roll(circle, shift, axis=1) for shift in range(3)])
    return np.stack([circles[:, :-1], circles[:, 1:]], axis=2).reshape(-1, 2, 3)
