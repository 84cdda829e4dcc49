"""The user's files that a recipe reads, so that a machine with another disk can be given them."""

import os
from dataclasses import replace
from pathlib import Path

import trimesh

from straw6d_sim.produce.wardrobe import FACTS, NORMALS
from straw6d_sim.recipe import Recipe

_LISTS = ("backgrounds", "hdri", "textures", "scans")


def files_of(recipe: Recipe) -> list[Path]:
    """Absolute paths, with what lies beside a map or a mesh and belongs to it."""
    meshes = [*recipe.scans, *(own.path for own in recipe.meshes)]
    files = [*meshes, *recipe.backgrounds, *recipe.hdri, *recipe.textures]
    for texture in recipe.textures:
        files += filter(Path.exists, (texture.with_name(FACTS), texture.parent / NORMALS / texture.name))
    for mesh in meshes:
        trimesh.load_mesh(mesh, process=False, resolver=_Recorder(mesh, files))
    return sorted({Path(os.path.abspath(path)) for path in files})


def moved(path: Path, mirror: Path) -> Path:
    """Where `path` lies in a copy of the file system under `mirror`. Folder names matter to maps and scans."""
    return mirror / os.path.abspath(path).lstrip("/")


def relocated(recipe: Recipe, mirror: Path) -> Recipe:
    lists = {name: tuple(moved(path, mirror) for path in getattr(recipe, name)) for name in _LISTS}
    meshes = tuple(replace(own, path=moved(own.path, mirror)) for own in recipe.meshes)
    return replace(recipe, meshes=meshes, **lists)  # type: ignore[arg-type]


class _Recorder(trimesh.resolvers.FilePathResolver):
    """Notes the materials, buffers and textures that a mesh file asks for."""

    def __init__(self, mesh: Path, files: list[Path]) -> None:
        super().__init__(str(mesh))
        self._files = files

    def get(self, name: str) -> bytes:
        content = super().get(name)
        # trimesh looks in several places, and doesn't say in which it found the file.
        places = (Path(self.parent, part) for part in (name.strip(), name.strip().lstrip("/"), Path(name).name))
        self._files += [path for path in places if path.is_file() and path.read_bytes() == content]
        return content
