"""How far each matched detection is from its label, for each kind of input."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.camera import Camera
from fruit_core.catalogue import MM
from fruit_core.categories import Category
from fruit_core.fruit import Fruit, LabelledFruit
from fruit_core.imported import ImportedFruit
from fruit_core.metrics import axis_error, best_turn_iou, best_turn_rotation_error, without_spin
from fruit_core.surfaces import Surface, add, add_s, chamfer
from fruit_core.transforms import apply
from seed_perception.detector import Detection, Detector
from seed_perception.evaluation.outcomes import Outcome

AS_FOUND, TRUE_SIZE = "as found", "RGB with true size given"
_CHI_SQUARED_90 = 6.251


def is_oriented(fruit: LabelledFruit) -> bool:
    return not isinstance(fruit, ImportedFruit) or fruit.oriented


def relative_size(fruit: Fruit, category: Category) -> float:
    """Against the category's mean, by the volume of the box."""
    return float(np.cbrt(fruit.size.prod() / np.prod(category.mean_size)))


class PoseErrors:
    def __init__(self, detector: Detector, categories: Mapping[str, Category], size_unknown: bool) -> None:
        """Fruit with `size_unknown` is also scored with its true size given, and beside an oracle."""
        self._detector, self._categories, self._size_unknown = detector, categories, size_unknown
        # A scene's views show the same fruit.
        self._scene = Path()
        self._surfaces: dict[Hashable, Surface] = {}

    def measure(self, frame: Frame, outcomes: Sequence[Outcome]) -> None:
        """Fill in the outcomes of one frame. A pair that several of them share is measured once."""
        if frame.image.parent != self._scene:
            self._scene, self._surfaces = frame.image.parent, {}
        pairs: dict[tuple[Detection, LabelledFruit], dict[str, dict[str, float]]] = {}
        for outcome in outcomes:
            outcome.frame = frame
            if outcome.found and outcome.label and outcome.label.fruit:
                outcome.errors = pairs.setdefault((outcome.found, outcome.label.fruit), {})
        if not pairs:
            return
        truths = [truth for _, truth in pairs]
        axisymmetric = np.array([self._categories[truth.category].axisymmetric for truth in truths])
        estimates = {AS_FOUND: [found for found, _ in pairs]}
        if self._size_unknown:
            estimates[TRUE_SIZE] = [self._detector.with_true_size(found, truth.size) for found, truth in pairs]
        for kind, fruits in estimates.items():
            placed = _box_errors(frame.camera, fruits, truths, axisymmetric)
            for ((first, truth), errors), found, row in zip(pairs.items(), fruits, placed, strict=True):
                errors[kind] = row
                # Means count reported fruit only, and surfaces are most of the cost.
                if first.score >= self._detector.min_score and (surface := self._true_surface(truth)):
                    row |= self._surface_errors(found, truth, surface)
                    if kind == AS_FOUND and self._size_unknown:
                        row["oracle_add_s_m"] = _oracle_add_s(truth, surface, self._categories[truth.category])

    def _true_surface(self, truth: LabelledFruit) -> Surface | None:
        from fruit_core.mesh_files import read_mesh

        if isinstance(truth, ImportedFruit) and not truth.mesh_file:
            return None
        key = truth.mesh_file or (truth.category, truth.lattice.tobytes(), truth.size.tobytes())
        if key not in self._surfaces:
            if truth.mesh_file:
                mesh = read_mesh(truth.mesh_file, 1 / MM)
            else:
                mesh = self._categories[truth.category].mesh(truth.lattice, truth.size)
            if isinstance(truth, ImportedFruit) and truth.T_fruit_model is not None:
                mesh = mesh.transformed(truth.T_fruit_model)
            self._surfaces[key] = Surface(mesh)
        return self._surfaces[key]

    def _surface_errors(self, found: Detection, truth: LabelledFruit, true_surface: Surface) -> dict[str, float]:
        surface, points = Surface(self._detector.mesh(found)), true_surface.some_vertices
        T_true_found = np.linalg.inv(truth.T_camera_fruit) @ found.T_camera_fruit
        errors = {
            "add_s_m": add_s(points, apply(T_true_found, surface.vertices)),
            "chamfer_m": chamfer(true_surface, surface, T_true_found),
        }
        if is_oriented(truth):
            # Shapes differ, so a true vertex corresponds to the point at the same place in the estimated box.
            stretch = found.size / truth.size
            if self._categories[truth.category].axisymmetric:
                T_true_found, stretch[:2] = without_spin(T_true_found), np.sqrt(stretch[:2].prod())
            errors["add_m"] = add(points, apply(T_true_found, points * stretch))
        return errors


def _oracle_add_s(truth: LabelledFruit, surface: Surface, category: Category) -> float:
    """Scaling a fruit about the camera's centre leaves its picture as it was. The oracle takes it to the mean size."""
    points = apply(truth.T_camera_fruit, surface.some_vertices)
    return add_s(points, points / relative_size(truth, category))


def _box_errors(
    camera: Camera, found: Sequence[Detection], truths: Sequence[LabelledFruit], axisymmetric: Array
) -> list[dict[str, float]]:
    T_found, T_true = (np.array([fruit.T_camera_fruit for fruit in fruits]) for fruits in (found, truths))
    size_found, size_true = (np.array([fruit.size for fruit in fruits], float) for fruits in (found, truths))
    miss = (T_found - T_true)[:, :3, 3]
    precision = np.linalg.pinv(np.array([fruit.covariance[:3, :3] for fruit in found]))
    turned = _image_direction(camera, T_found) * _image_direction(camera, T_true).conj()
    always = {
        "position_error_m": np.linalg.norm(miss, axis=1),
        "inside_ellipsoid": np.einsum("ni,nij,nj->n", miss, precision, miss) <= _CHI_SQUARED_90,
    }
    if_oriented = {
        "iou": best_turn_iou(T_found, size_found, T_true, size_true, axisymmetric),
        "rotation_error_deg": np.degrees(best_turn_rotation_error(T_found, T_true, axisymmetric)),
        "axis_error_deg": np.degrees(axis_error(T_found, T_true)),
        "image_direction_error_deg": abs(np.angle(turned, deg=True)),
    }
    return [
        {name: float(values[row]) for name, values in (always | if_oriented if is_oriented(truth) else always).items()}
        for row, truth in enumerate(truths)
    ]


def _image_direction(camera: Camera, T_camera_fruit: Array) -> Array:
    """From tip toward stem in the image, as complex numbers."""
    centre = T_camera_fruit[:, :3, 3]
    return (camera.project(centre + 1e-3 * T_camera_fruit[:, :3, 2]) - camera.project(centre)) @ (1, 1j)
