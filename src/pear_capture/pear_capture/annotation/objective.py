"""Renders a scan into every crop, and sums the terms: PEAR's alignment loss, as normal equations."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from fruit_core.arrays import Array
from fruit_core.errors import InputError
from pear_capture.annotation import geometry_terms, texture_terms
from pear_capture.annotation.crops import Crops
from pear_capture.annotation.frames import Frames, Observed
from pear_capture.annotation.renderer import Model, render
from pear_capture.annotation.rows import BIASES, SCALE_BIAS, Term, normal_equations
from pear_capture.annotation.scans import Scan
from pear_capture.annotation.weights import Weights

_PIXELS_AT_ONCE = 100_000
_LARGEST_SIDE = 112


class Level(NamedTuple):
    """How closely to look."""

    pixels: int
    """Roughly how many the fruit covers in a rendering."""
    terms: Collection[str]
    fine: bool = True
    """Otherwise the coarse mesh is drawn, and the crops are shrunk to the rendering's size."""
    reach: float = 3.0
    """How many pixels from the outline an edge is looked for."""


MASKS = ("dice", "distance", "depth")
GEOMETRY = (*MASKS, "edge")
NEAR = Level(700, GEOMETRY)
CLOSE = Level(2600, (*GEOMETRY, "colour"), reach=2.0)
FULL = CLOSE._replace(terms=(*CLOSE.terms, "vgg"))


class Evaluation(NamedTuple):
    """For each candidate and view."""

    equations: Array
    cost: Array
    residuals: dict[str, Array]


@dataclass(frozen=True)
class Settings:
    weights: Weights = field(default_factory=Weights)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @classmethod
    def on(cls, device: str, weights: Weights) -> "Settings":
        """`device` is auto, cpu or cuda."""
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda: this PyTorch sees no CUDA device")
        return cls(weights, torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"))


class Objective:
    """`modes` (vertices, 3, k), for the fine mesh, make the shape an unknown too."""

    def __init__(self, scan: Scan, crops: Crops, level: Level, settings: Settings, modes: Array | None = None) -> None:
        self.crops, self.settings, self._scan, self._level = crops, settings, scan, level
        span = 2 * np.median(crops.half_span * crops.distance)
        self.pixel = float(span / crops.side)
        """Metres on the fruit."""
        side = min(span / np.sqrt(scan.area / 4 / level.pixels), crops.side, _LARGEST_SIDE)
        self._side = min(4 * round(side / 4), crops.side)
        self._seen = Observed.of(crops if level.fine else crops.shrunk(self._side), self._side, settings.device)
        self._model = Model.of(scan.fine if level.fine else scan.coarse, settings.device)
        self._modes = None if modes is None else self._tensor(modes)
        # Geometry is measured even where it has no weight, since frames are judged by it.
        self._terms = [
            name for name in level.terms if name in GEOMETRY or (scan.skin and getattr(settings.weights, name))
        ]

    @torch.inference_mode()
    def __call__(self, T_view_scan: Array, shared: Array) -> Evaluation:
        """At poses (candidates, views, 4, 4), with each candidate's biases and shape."""
        candidates, views = T_view_scan.shape[:2]
        poses, biases = (
            self._tensor(T_view_scan).flatten(0, 1),
            self._tensor(shared[:, :BIASES]).repeat_interleave(views, 0),
        )
        poses[:, :3, :3] *= 1 + biases[:, SCALE_BIAS, None, None]
        model = self._model
        if self._modes is not None:
            model = model.displaced(self._modes @ self._tensor(shared[0, BIASES:]))
        equations = poses.new_zeros(len(poses), 7 + shared.shape[1], 7 + shared.shape[1], dtype=torch.float64)
        cost, residuals = poses.new_zeros(len(poses)), {name: poses.new_zeros(len(poses)) for name in self._terms}
        at_once = max(_PIXELS_AT_ONCE // max(self._side**2, len(model.faces) // 2), 1)
        for rows in torch.arange(len(poses), device=poses.device).split(at_once):
            seen = self._seen[rows % views]
            drawn = render(model, poses[rows], seen.half_span, self._side)
            frames = Frames(seen, drawn, poses[rows, 2, 3], biases[rows], float(self._scan.extents.min()), model.fleshy)
            for name, term in self._evaluated(frames).items():
                residuals[name][rows] = term.residual
                if weight := getattr(self.settings.weights, name):
                    cost[rows] += weight * term.cost
                    for each in term.rows:
                        equations[rows] += weight * normal_equations(each, poses[rows], self._modes)

        def unflat(values: torch.Tensor) -> Array:
            return values.unflatten(0, (candidates, views)).cpu().numpy()

        return Evaluation(unflat(equations), unflat(cost), {name: unflat(each) for name, each in residuals.items()})

    def _evaluated(self, frames: Frames) -> dict[str, Term]:
        terms = {name: getattr(geometry_terms, name)(frames) for name in MASKS if name in self._terms}
        if "edge" in self._terms:
            terms["edge"] = geometry_terms.edge(frames, self._level.reach)
        wanted = [name for name in ("colour", "vgg") if name in self._terms]
        if wanted and self._scan.skin:
            pair = texture_terms.pictures(frames, self._scan.skin, sharp=self._level.pixels >= CLOSE.pixels)
            terms |= {name: getattr(texture_terms, name)(frames, pair) for name in wanted}
        return terms

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.settings.device)
