"""Labels for a rendered view. Poses and shapes come from the scene; what is visible, from the instance image."""

import cv2
import numpy as np
from scipy import ndimage

from fruit_core.arrays import Array
from fruit_core.bop_writer import Capture
from fruit_core.fruit import LabelledFruit
from fruit_core.transforms import apply
from straw6d_sim.scene import Scene

_NEAREST = 1e-3


def label_view(scene: Scene, T_world_camera: Array, rgb: Array, depth: Array, instances: Array) -> Capture:
    """Every fruit with at least one pixel of its body in view is labelled."""
    T_camera_world = np.linalg.inv(T_world_camera)
    windows = ndimage.find_objects(instances, 2 * len(scene.fruits))
    fruits, outline_boxes = [], []
    for index, fruit in enumerate(scene.fruits):
        body, calyx = windows[2 * index : 2 * index + 2]
        if body is None:
            continue
        T_camera_fruit = T_camera_world @ fruit.T_world_fruit
        points = apply(T_camera_fruit, fruit.body.mesh.vertices)
        pixels = scene.camera.project(np.maximum(points, (-np.inf, -np.inf, _NEAREST)))
        outline = cv2.convexHull(pixels.astype(np.float32))[:, 0]
        # A curved fruit doesn't fill its hull, and the hollows of a straight one are covered by several faces.
        area = max(min(cv2.contourArea(outline), _covered(pixels, fruit.body.mesh.faces)), 1.0)
        seen = np.count_nonzero(instances[body] == 2 * index + 1)
        if calyx:
            # A berry's own calyx doesn't count as hiding it.
            inside = np.zeros_like(instances[calyx])
            cv2.fillConvexPoly(inside, np.rint(outline - (calyx[1].start, calyx[0].start)).astype(np.int32), (1,))
            seen += np.count_nonzero(inside & (instances[calyx] == 2 * index + 2))
        edges = np.array([(x.start, y.start, x.stop, y.stop) for y, x in filter(None, (body, calyx))], float)
        fruits.append(
            LabelledFruit(
                category=fruit.category,
                ripeness=fruit.ripeness,
                box_xyxy=np.r_[edges[:, :2].min(0), edges[:, 2:].max(0)],
                T_camera_fruit=T_camera_fruit,
                size=fruit.size,
                lattice=fruit.lattice,
                visibility=min(seen / area, 1.0),
                pixels_across=2 * (area / np.pi) ** 0.5,
                instance=index,
            )
        )
        outline_boxes.append(np.r_[outline.min(0), outline.max(0)] + 0.5)
    return Capture(scene.camera, T_world_camera, rgb, depth, instances, fruits, outline_boxes)


def _covered(pixels: Array, faces: Array) -> float:
    """The area of a closed surface's faces that are turned to the camera, which is half that of all."""
    a, b, c = (pixels[:, 0] + 1j * pixels[:, 1])[faces.T]
    return float(abs(((b - a).conj() * (c - a)).imag).sum() / 4)
