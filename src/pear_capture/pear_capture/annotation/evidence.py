"""Gathers the crops and masks of one place, from perception or from another tool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from fruit_core.arrays import Array
from fruit_core.shots import Shot
from fruit_core.transforms import apply, unit
from pear_capture.annotation.crops import Crops, Window, pixels_of
from pear_capture.annotation.drawings import silhouette
from pear_capture.annotation.given import Given
from pear_capture.annotation.masks import Palette, best_shift, detected_mask, settled, shifted
from pear_capture.annotation.scans import Scan
from pear_capture.annotation.solver import State
from pear_capture.annotation.sources import Views, shots
from pear_capture.annotation.survey import Survey, meeting

_SLACK = 0.07
"""How far colour may move a mask's edge, in the fruit's thicknesses."""


@dataclass(frozen=True)
class Evidence:
    views: Views
    survey: Survey
    given: Given

    def key_views(self, scan: Scan, centre: Array, count: int) -> list[int]:
        """Views from directions far apart, of those that have a mask if there are enough."""
        looks = self.survey.looks
        ids = [
            number
            for number in looks
            if number in self.given.masks or looks[number].sighting(centre, scan.extents.max() / 2)
        ]
        ids = ids if len(ids) >= 3 else list(looks)
        directions = unit([looks[number].T_world_camera[:3, 3] - centre for number in ids])
        chosen = [int((directions @ directions.mean(0)).argmax())]
        while len(chosen) < min(count, len(ids)):
            nearness = (directions @ directions[chosen].T).max(1)
            nearness[chosen] = 2
            chosen.append(int(nearness.argmin()))
        return [ids[row] for row in chosen]

    def window(self, scan: Scan, centre: Array, room: float = 1.0) -> Window:
        camera = next(iter(self.survey.looks.values())).camera
        return Window.around(centre, room * scan.radius, camera, self.survey.eyes)

    def before_pose(self, scan: Scan, centre: Array, ids: Sequence[int]) -> tuple[Crops, Palette, Array]:
        """Crops with masks, the fruit's colours, and a better centre."""
        crops = self._rough(scan, self.window(scan, centre), ids)
        if not crops.mask.any():
            crops = _standing_out(self._rough(scan, self.window(scan, centre, 2.0), ids))
            crops = _standing_out(self._rough(scan, self.window(scan, _middle(crops, centre), 1.3), ids))
        palette = Palette.inside(crops.rgb, crops.mask)
        for row, number in enumerate(ids):
            if number not in self.given.masks:
                crops.mask[row] = _settled(scan, crops, row, crops.mask[row], palette)
        return crops, palette, _middle(crops, centre)

    def at_pose(self, scan: Scan, T_world_scan: Array, palette: Palette, ids: Sequence[int]) -> tuple[Crops, State]:
        """Crops with masks, and each frame's own first pose. Where nothing was detected, the scan gives the mask."""
        crops = self._rough(scan, self.window(scan, T_world_scan[:3, 3]), ids)
        state, outlines = placed(scan, T_world_scan, crops, palette)
        for row, number in enumerate(ids):
            mask, outline = crops.mask[row], outlines[row]
            if np.minimum(mask, outline).sum() < 0.6 * np.maximum(mask, outline).sum():
                crops.mask[row] = _settled(scan, crops, row, outline, palette, 2)
            elif number not in self.given.masks:
                crops.mask[row] = _settled(scan, crops, row, mask, palette)
        return crops, state

    def _rough(self, scan: Scan, window: Window, ids: Sequence[int]) -> Crops:
        parts = []
        for number, shot in shots({number: self.views[number] for number in ids}, "cutting"):
            parts.append(crop := window.cut(shot))
            if number in self.given.masks:
                crop.mask[0] = self._given_mask(number, shot, crop)
            elif fruit := self.survey.looks[number].sighting(window.centre, scan.extents.max() / 2):
                crop.mask[0] = detected_mask(fruit, shot.camera, crop.rays(0))
        return Crops.joined(parts)

    def _given_mask(self, number: int, shot: Shot, crop: Crops) -> Array:
        """Of several, the one that lies most in the middle of the crop."""
        x, y = cv2.split(pixels_of(shot.camera, crop.rays(0)))
        wholes = [np.ascontiguousarray(read(shot.camera)) * np.uint8(255) for read in self.given.masks[number]]
        masks = [cv2.remap(whole, x, y, cv2.INTER_LINEAR) for whole in wholes]
        middle = np.outer(*[np.hanning(crop.side)] * 2) - 0.15
        return max(masks, key=lambda mask: (mask * middle).sum())


def placed(scan: Scan, T_world_scan: Array, crops: Crops, palette: Palette) -> tuple[State, list[Array]]:
    """Each frame's pose moved sideways onto what looks like the fruit, and its silhouette there."""
    state, outlines = State.agreed(T_world_scan[None], crops), []
    for row, pose in enumerate(state.T_view_scan[0]):
        outline = silhouette(scan.fine.mesh, pose, crops, row)
        shift = best_shift(crops, row, outline, palette, scan.radius)
        pose[:2, 3] += shift * 2 * crops.half_span[row] * pose[2, 3] / crops.side
        outlines.append(shifted(outline, shift))
    return state, outlines


def _settled(scan: Scan, crops: Crops, row: int, rough: Array, palette: Palette, loose: float = 1) -> Array:
    pixel = 2 * crops.half_span[row] * crops.distance[row] / crops.side
    return settled(crops, row, rough, palette, loose * max(_SLACK * scan.extents.min() / pixel, 2), scan.radius)


def _standing_out(crops: Crops) -> Crops:
    """With no detection at all: the largest patch whose colours are common in the crops' middles and rare around."""
    steps = np.linspace(-1, 1, crops.side)
    away = np.hypot(steps, steps[:, None])
    palette, masks = Palette(crops.rgb[:, away < 0.5]), []
    for rgb in crops.rgb:
        patches = ndimage.label(cv2.GaussianBlur(palette.odds(rgb, away > 0.9), (0, 0), 1) > 1)[0]
        largest = np.bincount(patches[(patches > 0) & (away < 0.7)], minlength=2)[1:].argmax() + 1
        masks.append(np.uint8(255) * ndimage.binary_fill_holes(patches == largest))
    return replace(crops, mask=np.array(masks))


def _middle(crops: Crops, otherwise: Array) -> Array:
    """Where the rays through the masks' middles meet."""
    rows = np.flatnonzero(crops.mask.any((1, 2)))
    eyes = crops.T_world_view[rows, :3, 3]
    if len(rows) < 2 or np.ptp(unit(eyes - otherwise), axis=0).max() < 0.15:
        return otherwise
    places = np.array([ndimage.center_of_mass(crops.mask[row])[::-1] for row in rows])
    rays = np.c_[((2 * places + 1) / crops.side - 1) * crops.half_span[rows, None], np.ones(len(rows))]
    return meeting(eyes, apply(crops.T_world_view[rows], rays[:, None])[:, 0] - eyes)
