"""A harvest as a GIF: the arm and the row as they truly moved, and what the camera last saw."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from franka_arm.kinematics import link_poses
from franka_arm.shapes import Box
from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.files import replacing
from fruit_core.images import resize
from fruit_core.row_truth import RIPE
from fruit_core.transforms import apply, look_at
from harvest_planner.judge import Judge
from harvest_planner.row import basket
from harvest_planner.trial.sketch import Colour, Mark, Sketch, paint

VIEW_SIZE = (448, 252)
_WHOLE = Camera.centred(480, 2 * VIEW_SIZE[1], 640), look_at((-0.35, -1.6, 1.3), (0.3, 0, 0.56))
_CLOSE = Camera.centred(*VIEW_SIZE, 820), look_at((0.05, -0.62, 0.86), (0.66, -0.05, 0.76))
_FRAME_SECONDS, _SPEED_UP, _MOST_FRAMES = 0.2, 2, 600
_PAPER, _INK, _STEEL, _SHELL = (246, 245, 240), (30, 30, 30), (170, 176, 184), (252, 252, 252)
_STEM, _LEAF, _WICKER, _HAND = (110, 150, 60), (196, 220, 184), (214, 184, 130), (90, 110, 150)
_SKINS = np.array([(190, 210, 120), (240, 170, 90), (205, 30, 40)])
_LEAF_SHAPE = 0.025 * np.r_[np.eye(3), -np.eye(3), [(0.7, 0.7, 0.7), (-0.7, -0.7, -0.7)]]


def write_animation(path: Path, judge: Judge, verdict: dict[str, Any], views: list[tuple[float, Array]]) -> None:
    """`views` are simulator times, in order, with pictures."""
    steps = judge.path
    if not len(steps):
        return
    count = min(int((steps[-1, 0] - steps[0, 0]) / _FRAME_SECONDS) + 2, _MOST_FRAMES)
    moments = np.searchsorted(steps[:, 0], np.linspace(steps[0, 0], steps[-1, 0], count), "right") - 1
    panes = [_Pane(judge, Sketch(*view)) for view in (_WHOLE, _CLOSE)]

    def picture(step: int) -> Array:
        time = steps[step, 0]
        whole, close = (pane.draw(step, steps[step, 1:8], steps[step, 8]) for pane in panes)
        seen = [view for when, view in views if when <= time]
        view = resize(seen[-1], *VIEW_SIZE) if seen else np.zeros_like(close)
        cv2.putText(whole, _caption(verdict, time), (10, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _INK, 1, cv2.LINE_AA)
        return np.hstack([whole, np.vstack([view, close])])

    # One palette for all frames is quick, and lets the file keep only what changes.
    palette = Image.fromarray(np.vstack([picture(step)[::2, ::2] for step in moments[[count // 3, -1]]])).quantize()
    first, *rest = (
        Image.fromarray(picture(step)).quantize(palette=palette, dither=Image.Dither.NONE) for step in moments
    )
    durations = [1000 * _FRAME_SECONDS / _SPEED_UP] * (count - 1) + [2000]
    with replacing(path) as scratch:
        first.save(scratch, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


def _caption(verdict: dict[str, Any], time: float) -> str:
    done = [fruit for fruit in verdict["fruits"] if fruit["picked"] and fruit["attempts"][-1]["time"] <= time]
    picked = sum(fruit["ripeness"] >= RIPE for fruit in done)
    touches = sum(touch["time"] <= time for touch in verdict["touches"])
    return f"Simulated, {time:.1f} s: {picked} of {verdict['ripe_total']} ripe picked, {touches} collisions"


class _Pane:
    def __init__(self, judge: Judge, sketch: Sketch) -> None:
        self._judge, self._sketch, truth = judge, sketch, judge.truth
        gutter = np.clip(truth.gutter, (-np.inf, -0.55, -np.inf), (np.inf, 0.55, np.inf))
        posts = [sketch.rod(post.path.clip((-np.inf, -np.inf, 0)), post.radius, _STEEL) for post in truth.posts]
        # What is behind the arm and the fruit from here is painted once, and leaves too, so that they hide nothing.
        self._background = sketch.blank(_PAPER)
        for layer in (
            [sketch.solid(shape.corners(), _STEEL) for shape in judge.workcell.obstacles if isinstance(shape, Box)],
            [mark for mark, post in zip(posts, truth.posts, strict=True) if abs(post.path[0, 1]) < 0.55],
            [sketch.solid(Box.at("gutter", np.ptp(gutter, axis=0), gutter.mean(0)).corners(), (222, 224, 228))],
            [mark for mark, post in zip(posts, truth.posts, strict=True) if post.path[0, 0] < gutter[0, 0]],
            [sketch.solid(centre + _LEAF_SHAPE, _LEAF) for centre in truth.leaves],
            [sketch.rod(stem.path, stem.radius, _STEM) for stem in truth.stems],
        ):
            paint(self._background, layer)
        self._basket = sketch.solid(basket(judge.workcell).corners(), _WICKER)
        self._hanging = [self._fruit(index, fruit.T_base_fruit) for index, fruit in enumerate(truth.fruits)]

    def draw(self, step: int, joints: Array, gap: float) -> Array:
        links = link_poses(joints)
        marks = [self._basket, *self._fruits(step, links[-1] @ self._judge.tool.T_flange_tool)]
        marks += [self._sketch.rod(np.array(ends), 0.04, _SHELL) for ends in pairwise(links[:, :3, 3])]
        marks += [self._sketch.solid(apply(links[-1], box.corners()), _HAND) for box in self._judge.workcell.tool(gap)]
        return paint(self._background.copy(), marks)

    def _fruits(self, step: int, T_base_tool: Array) -> Iterator[Mark]:
        marks: dict[int, Mark] = dict(enumerate(self._hanging))
        box = basket(self._judge.workcell)
        for attempt in self._judge.attempts:
            if attempt.held is None or step < attempt.held:
                continue
            if attempt.ended is None or step < attempt.ended:
                marks[attempt.fruit] = self._fruit(attempt.fruit, T_base_tool @ attempt.T_tool_fruit)
            elif attempt.came_off is None:
                marks[attempt.fruit] = self._hanging[attempt.fruit]
            elif attempt.placed:
                T = box.T_base_box.copy()
                T[:3, 3] += box.size * (*np.random.default_rng(attempt.fruit).uniform(-0.35, 0.35, 2), 0.5)
                mark = self._fruit(attempt.fruit, T)
                marks[attempt.fruit] = replace(mark, depth=min(mark.depth, self._basket.depth - 1e-3))
            else:
                del marks[attempt.fruit]
        yield from marks.values()

    def _fruit(self, index: int, T_base_fruit: Array) -> Mark:
        fruit = self._judge.truth.fruits[index]
        colour: Colour = tuple(int(np.interp(fruit.ripeness, (0.2, 0.6, 0.9), shades)) for shades in _SKINS.T)  # type: ignore[assignment]
        return self._sketch.solid(apply(T_base_fruit, fruit.mesh.vertices), colour)
