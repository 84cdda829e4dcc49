"""Fits each tracked fruit to all the sightings that it keeps."""

from collections.abc import Mapping, Sequence

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.categories import Category
from seed_perception.detection import Detection
from seed_perception.fit.bodies import Bodies, Surfaces
from seed_perception.fit.one_view import as_read
from seed_perception.fit.residuals import turn_between
from seed_perception.fit.sightings import Sightings, sight
from seed_perception.fit.solver import FROM_AFAR, FROM_NEARBY, Fit, Freedom, solve
from seed_perception.fit.tables import joined, row
from seed_perception.tracking.followed import Followed

_SAME_ROTATION, _OTHER_ROTATION = 0.6, 1.0


def in_world(
    fruits: Sequence[Detection],
    camera: Camera,
    T_world_camera: Array,
    image: int,
    pose_doubt: tuple[float, float],
    categories: Mapping[str, Category],
) -> list[tuple[Bodies, Sightings]]:
    """Each fruit's body and sighting. `pose_doubt` is the camera's, in metres and radians."""
    evidence = [fruit.evidence for fruit in fruits]
    if unfitted := [fruit for fruit in fruits if not fruit.evidence]:
        bodies, seen = as_read(unfitted, categories), sight(unfitted, camera)
        made = ((row(bodies, number), row(seen, number)) for number in range(len(unfitted)))
        evidence = [each or next(made) for each in evidence]
    bodies, seen = (joined(part) for part in zip(*evidence, strict=True))
    bodies, seen = bodies.moved(T_world_camera), seen._replace(T_frame_view=T_world_camera @ seen.T_frame_view)
    seen = seen._replace(image=np.full(len(fruits), image), pose_doubt=np.tile(pose_doubt, (len(fruits), 1)))
    return [(row(bodies, number), row(seen, number)) for number in range(len(fruits))]


def reconciled(followed: Followed, body: Bodies, sighting: Sightings) -> Sightings:
    """A new sighting at the distance where the track's body looks as it does, so that the fit starts near.

    If it is the first with depth, it is the track that changes its size.
    """
    scale = np.cbrt(np.prod(followed.body.size / body.size))
    if not sighting.has_depth[0]:
        return sighting._replace(centre=sighting.centre * scale)
    if not any(each.has_depth[0] for each in followed.sightings):
        followed.body = followed.body._replace(position=body.position, size=followed.body.size / scale)
        followed.sightings = [each._replace(centre=each.centre / scale) for each in followed.sightings]
    return sighting


def fuse(followed: Sequence[Followed], categories: Mapping[str, Category], freedom: Freedom, video: bool) -> Fit:
    """In a `video`, fits follow each other closely, so each needs fewer steps."""
    counts = [len(each.sightings) for each in followed]
    seen = joined([sighting for each in followed for sighting in each.sightings])
    owner, ends = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts)
    bodies, read = joined([each.body for each in followed]), seen.T_frame_view[:, :3, :3] @ seen.read_rotation
    for number, each in enumerate(followed):
        own = slice(ends[number] - counts[number], ends[number])
        relevant = np.array([view.category == each.category for view in each.viewpoints]) + 1e-6
        weights = relevant / seen.tilt_doubt[own]
        _agree(bodies, number, categories[each.category], read[own], seen.read_lattice[own], weights)
    fit = solve(Surfaces(bodies), bodies, seen, owner, FROM_NEARBY if video else FROM_AFAR, freedom)
    centres = iter(fit.centres)
    for number, each in enumerate(followed):
        each.body, each.shape = row(fit.bodies, number), row(fit.shapes, number)
        for sighting in each.sightings:
            sighting.centre[0] = next(centres)
    return fit


def _agree(bodies: Bodies, number: int, category: Category, rotations: Array, lattices: Array, weights: Array) -> None:
    """Give one body the rotation that most readings are near, and their mean lattice. No fit could undo a flip."""
    choices = np.concatenate([bodies.rotation[number : number + 1], rotations])
    gaps = np.linalg.norm(turn_between(choices[:, None], rotations, np.array(category.axisymmetric)), axis=-1)
    support = weights / (1 + (gaps / _SAME_ROTATION) ** 4)
    best = int(support[1:].sum(1).argmax())
    if gaps[0, best] > _OTHER_ROTATION or bodies.category[number] is not category:
        bodies.category[number], bodies.rotation[number], bodies.shape[number] = category, rotations[best], 0
    bodies.lattice[number] = support[1 + best] @ lattices / support[1 + best].sum()
