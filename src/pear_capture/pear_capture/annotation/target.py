"""Decides which fruit in view is the scanned one, what category it is, and roughly how it lies."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fruit_core.arrays import Array
from fruit_core.categories import Category
from fruit_core.transforms import rigid
from pear_capture.annotation.evidence import Evidence
from pear_capture.annotation.fruit_frame import Body, fit_body
from pear_capture.annotation.masks import Palette
from pear_capture.annotation.objective import Settings
from pear_capture.annotation.scans import Scan
from pear_capture.annotation.search import by_shape, by_texture
from pear_capture.annotation.survey import Place, meeting

_KEY_VIEWS, _FINALISTS, _RIVALS = 6, 3, 1.35
_NEAR, _ALIKE = 0.03, np.radians(35)
_UNVOTED, _SIZE_DOUBT, _SHAPE_SAY = 0.1, 0.25, 4.0


@dataclass(frozen=True)
class Target:
    scan: Scan
    body: Body
    T_world_scan: Array
    palette: Palette
    ripeness: float
    """NaN if it was never detected."""
    spin_known: bool
    T_scan_flipped: Array | None = None
    estimated: bool = False
    """Its shape is from the recording, and not from a scanner."""


def find_target(
    evidence: Evidence, scan: Scan, category: str | None, categories: Mapping[str, Category], settings: Settings
) -> Target:
    """The scan is fitted at each likely place, and the best fit wins."""
    first = _given_pose(evidence, scan)
    tried = []
    for place in _places(evidence, scan, category, first):
        start = first
        if first is None and place.track:
            body = fit_body(scan, categories[category or place.track.category])
            start = place.track.T_world_fruit @ np.linalg.inv(body.T_scan_fruit)
        ids = evidence.key_views(scan, place.centre, _KEY_VIEWS)
        crops, palette, centre = evidence.before_pose(scan, place.centre, ids)
        near = by_shape(scan, crops, centre, start, settings)
        tried.append((float(near.cost.mean(1).min()), crops, palette, near, start is not None))
    tried.sort(key=lambda each: each[0])
    results = [
        (by_texture(scan, crops, near, started, settings), palette)
        for cost, crops, palette, near, started in tried[:_FINALISTS]
        if cost < _RIVALS * tried[0][0]
    ]
    found, palette = min(results, key=lambda pair: pair[0].cost)
    T_world_scan = found.state.T_world_scan[0]
    body, ripeness = identified(evidence, scan, T_world_scan, category, categories)
    return Target(scan, body, T_world_scan, palette, ripeness, found.spin_known, found.T_scan_flipped)


def identified(
    evidence: Evidence, scan: Scan, T_world_scan: Array, category: str | None, categories: Mapping[str, Category]
) -> tuple[Body, float]:
    """The placed scan's body and ripeness. With no `category`, the detector's votes, its size and its shape decide."""
    centre, reach = T_world_scan[:3, 3], scan.extents.max() / 2
    seen = [(look, fruit) for look in evidence.survey.looks.values() if (fruit := look.sighting(centre, reach))]
    votes = Counter(fruit.category for _, fruit in seen)
    axes = [look.T_world_camera[:3, :3] @ fruit.T_camera_fruit[:3, 2] for look, fruit in seen]
    stemward = np.mean(axes, axis=0) @ T_world_scan[:3, :3] if seen else None

    def chance(name: str) -> float:
        sides = np.log(np.sort(scan.extents) / np.sort(categories[name].mean_size))
        return float((_UNVOTED + votes[name] / (len(seen) + 1)) * np.exp(-0.5 * np.mean(sides**2) / _SIZE_DOUBT**2))

    chances = {category: 1.0} if category else {name: chance(name) for name in categories}
    likely = [name for name in chances if chances[name] >= max(chances.values()) / _SHAPE_SAY]
    bodies = [fit_body(scan, categories[name], stemward) for name in likely]
    ripeness = float(np.median([fruit.ripeness for _, fruit in seen])) if seen else np.nan
    return min(bodies, key=lambda body: body.misfit / chances[body.category.name]), ripeness


def _places(evidence: Evidence, scan: Scan, category: str | None, first: Array | None) -> list[Place]:
    if first is not None:
        return [Place(first[:3, 3])]
    if len(evidence.given.masks) >= 2:
        eyes, rays = [], []
        for number in list(evidence.given.masks)[:: len(evidence.given.masks) // 20 + 1]:
            look = evidence.survey.looks[number]
            if (mask := evidence.given.masks[number][0](look.camera)).any():
                eyes.append(look.T_world_camera[:3, 3])
                rays.append(
                    look.T_world_camera[:3, :3] @ look.camera.rays(np.array(ndimage.center_of_mass(mask))[::-1])
                )
        if len(eyes) >= 2:
            return [Place(meeting(np.array(eyes), np.array(rays)))]
    places, aim = evidence.survey.places(scan.extents, category), evidence.survey.aim
    # The detector may have missed the target and found its neighbours.
    faced = any(np.linalg.norm(place.centre - aim) < 2 * scan.radius + 0.02 for place in places)
    return places + [Place(aim)] * (not faced)


def _given_pose(evidence: Evidence, scan: Scan) -> Array | None:
    """The mean `T_world_scan` of the largest cluster of the given poses."""
    looks, T_file_scan = evidence.survey.looks, np.linalg.inv(scan.T_scan_file)
    given = evidence.given.poses.items()
    poses = np.array([looks[number].T_world_camera @ pose @ T_file_scan for number, each in given for pose in each])
    if not len(poses):
        return None
    poses = poses[:: len(poses) // 500 + 1]
    positions, turns = poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3])
    near = np.linalg.norm(positions[:, None] - positions, axis=2) < _NEAR
    alike = near & (abs(turns.as_quat() @ turns.as_quat().T) > np.cos(_ALIKE / 2))
    leader = (near.sum(1) + alike.sum(1)).argmax()
    return rigid(turns[alike[leader]].mean().as_matrix(), positions[near[leader]].mean(0))
