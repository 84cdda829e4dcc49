"""Categories on disk, as BOP's `models` folder. Data sets and trained models both keep users' own categories so."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from fruit_core.base_meshes import in_unit_box
from fruit_core.categories import CATEGORIES, Category
from fruit_core.errors import blame
from fruit_core.files import read_json, write_json

MM = 1000.0
_INFO = "models_info.json"


def write_catalogue(root: Path, categories: Sequence[Category]) -> None:
    """Each base mesh at its mean size. A fruit's own shape follows from its lattice and size."""
    from fruit_core.mesh_files import write_mesh

    (root / "models").mkdir(exist_ok=True)
    info = {}
    for number, category in enumerate(categories, 1):
        size = np.array(category.mean_size)
        mesh = replace(category.base, vertices=category.base.vertices * size)
        write_mesh(root / f"models/obj_{number:06d}.ply", mesh, 1 / MM)
        info[number] = {
            "name": category.name,
            "diameter": pdist(mesh.vertices).max() * MM,
            **{f"min_{axis}": -length / 2 for axis, length in zip("xyz", size * MM, strict=True)},
            **{f"size_{axis}": length for axis, length in zip("xyz", size * MM, strict=True)},
            **({"symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]} if category.axisymmetric else {}),
            "size_spread": category.size_spread,
            "lattice_bound": category.lattice_bound,
        }
    write_json(root / "models" / _INFO, info)


def read_catalogue(root: Path) -> tuple[Category, ...]:
    """The built-in categories, then any further ones that `root` holds."""
    path = root / "models" / _INFO
    info = read_json(path) if path.exists() else {}
    with blame(path):
        own = (_own_category(root, number, info[str(number)]) for number in range(len(CATEGORIES) + 1, len(info) + 1))
        return (*CATEGORIES, *own)


def _own_category(root: Path, number: int, entry: dict) -> Category:
    # trimesh is slow to import, and most programs never read a mesh.
    from fruit_core.mesh_files import read_mesh

    x, y, z = (entry[f"size_{axis}"] / MM for axis in "xyz")
    base = in_unit_box(read_mesh(root / f"models/obj_{number:06d}.ply"))
    axisymmetric = "symmetries_continuous" in entry
    return Category(entry["name"], base, (x, y, z), axisymmetric, entry["size_spread"], entry["lattice_bound"])
