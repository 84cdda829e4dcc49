"""What the readers of other people's data sets share: labels made from a pose and a model, and checks on both."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fruit_core.arrays import Array
from fruit_core.bop import Frame
from fruit_core.camera import Camera
from fruit_core.catalogue import MM
from fruit_core.categories import Category
from fruit_core.errors import InputError, blame
from fruit_core.files import read_limited
from fruit_core.fruit import LabelledFruit
from fruit_core.lattice import LATTICE_SIZE
from fruit_core.meshes import Mesh
from fruit_core.surfaces import Surface
from fruit_core.transforms import apply, rigid

_PLAUSIBLE_SCALE = 8
_NEAREST, _FARTHEST = 0.01, 50.0


@dataclass(frozen=True)
class ResultObject:
    """A BOP model that detections of a category are reported as."""

    obj_id: int
    category: str
    T_fruit_model: Array


@dataclass(frozen=True)
class PoseSet:
    layout: str
    frames: Iterable[Frame]
    """Read as they are asked for, once."""
    categories: Sequence[Category]
    objects: Sequence[ResultObject]
    """Empty if the models' frames are unknown."""
    complete: bool = True
    """Every fruit in view is labelled."""
    simulated: bool = False
    """Its depth and camera poses are perfect, so evaluation must add a real camera's faults."""


@dataclass(frozen=True, eq=False)
class ImportedFruit(LabelledFruit):
    """Its lattice means nothing: with no `mesh_file`, its surface is unknown."""

    T_fruit_model: Array | None = None
    """Takes `mesh_file`, once in metres, to the frame of `T_camera_fruit`."""
    oriented: bool = True
    """Otherwise that frame has the fruit's centre and extents, but nobody knows which end the stem is."""


@dataclass(frozen=True)
class Model:
    """One object of a data set, with its mesh in metres and centred on its box."""

    category: str
    mesh: Mesh
    T_fruit_model: Array
    oriented: bool
    file: Path | None

    @classmethod
    def read(cls, file: Path, category: Category, oriented: bool) -> "Model":
        """A mesh in millimetres. Unless it is `oriented` as the fruit frame, its principal axes stand in."""
        from fruit_core.mesh_files import read_mesh

        mesh = read_mesh(file, 1 / MM)
        length = np.ptp(mesh.vertices, axis=0).max()
        if not 1 / _PLAUSIBLE_SCALE < length / max(category.mean_size) < _PLAUSIBLE_SCALE:
            raise InputError(f"{file}: is {length * MM:.3g} long, which is no {category.name} in millimetres")
        axes = np.eye(3)
        if not oriented:
            # The longest axis goes where the category has its longest, and so on.
            axes[np.argsort(category.mean_size)] = np.linalg.eigh(np.cov(Surface(mesh).samples.T))[1].T
            axes[0] *= np.sign(np.linalg.det(axes))
        turned = mesh.vertices @ axes.T
        T_fruit_model = rigid(axes, -(turned.min(0) + turned.max(0)) / 2)
        return cls(category.name, mesh.transformed(T_fruit_model), T_fruit_model, oriented, file)

    def label(
        self,
        camera: Camera,
        T_camera_model: Array,
        instance: int,
        mask: Array | None = None,
        ripeness: float = np.nan,
    ) -> ImportedFruit | None:
        """None if nothing of it shows. With no `mask` of what is visible, only the image's edges hide it."""
        T_camera_fruit = T_camera_model @ np.linalg.inv(self.T_fruit_model)
        points = apply(T_camera_fruit, self.mesh.vertices)
        if points[:, 2].min() < 1e-3:
            return None
        pixels = (camera.project(points) + 0.5).astype(np.float32)
        hull, limits = cv2.convexHull(pixels), np.array([camera.width, camera.height] * 2)
        hull_area = max(cv2.contourArea(hull), 1.0)
        # A closed surface covers its outline twice or more, which bounds a curved fruit's area better than its hull.
        a, b, c = pixels[self.mesh.faces.T]
        area = np.clip(abs((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]).sum() / 4, 1, hull_area)
        if mask is None:
            view = (np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * limits[:2]).astype(np.float32)
            shared, outline = cv2.intersectConvexConvex(hull, view)
            if shared < 1:
                return None
            box, visibility = np.r_[outline[:, 0].min(0), outline[:, 0].max(0)].clip(0, limits), shared / hull_area
        else:
            x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
            if not width:
                return None
            box, visibility = np.array([x, y, x + width, y + height], float), np.count_nonzero(mask) / area
        return ImportedFruit(
            category=self.category,
            ripeness=ripeness,
            box_xyxy=box,
            T_camera_fruit=T_camera_fruit,
            size=np.ptp(self.mesh.vertices, axis=0),
            lattice=np.zeros(LATTICE_SIZE),
            visibility=float(min(visibility, 1)),
            pixels_across=float(2 * (area / np.pi) ** 0.5),
            instance=instance,
            mesh_file=self.file,
            T_fruit_model=self.T_fruit_model,
            oriented=self.oriented,
        )


def named_category(name: str, categories: Sequence[Category]) -> Category | None:
    """The category that `name` means, however it is spelt: `Long Pepper`, `longpepper` or `011_banana`."""
    exact = [category for category in categories if category.name == name]
    return next(iter(exact + [each for each in categories if _letters(each.name) == _letters(name)]), None)


def checked_pose(T_camera_model: Array, unit: str) -> Array:
    """`unit` is the one that the file should have used."""
    rotation, distance = T_camera_model[:3, :3], np.linalg.norm(T_camera_model[:3, 3])
    if not (np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) and np.linalg.det(rotation) > 0):
        raise InputError("the pose's rotation is not a rotation matrix")
    if not _NEAREST < distance < _FARTHEST:
        raise InputError(f"puts a fruit {distance:.3g} m from the camera; positions must be in {unit}")
    # Files round their numbers, and the box overlap needs right angles.
    u, _, vt = np.linalg.svd(rotation)
    return rigid(u @ vt, T_camera_model[:3, 3])


def read_mask(file: Path, camera: Camera) -> Array:
    with blame(file, Image.DecompressionBombError), Image.open(file) as image:
        if image.size != (camera.width, camera.height):
            raise InputError(f"is {image.width}x{image.height}, but its image is {camera.width}x{camera.height}")
        return np.asarray(image if len(image.getbands()) == 1 else image.convert("L")) > 0


def read_table(file: Path, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row of a CSV file that has `columns`, with its place for error messages."""
    with blame(file, csv.Error):
        lines = enumerate(csv.reader(read_limited(file).decode("utf-8-sig").splitlines()), 1)
        rows = [(number, [cell.strip() for cell in cells]) for number, cells in lines if "".join(cells).strip()]
    header = [name.lower() for name in rows[0][1]] if rows else []
    if not set(columns) <= set(header):
        raise InputError(f"{file}: must start with a comma-separated header that has {','.join(columns)}")
    for number, cells in rows[1:]:
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(f"{file}, line {number}: has {len(cells)} values under {len(header)} headings")
        yield f"{file}, line {number}", dict(zip(header, cells, strict=False))


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())
