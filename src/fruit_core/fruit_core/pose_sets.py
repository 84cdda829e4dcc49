"""Tells which layout a folder of posed fruit has, and reads it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fruit_core import bop
from fruit_core.bop_plain import find_scenes, read_plain_bop
from fruit_core.catalogue import read_catalogue
from fruit_core.categories import CATEGORIES, Category
from fruit_core.files import read_versioned
from fruit_core.imported import PoseSet, ResultObject
from fruit_core.pear import is_pear, read_pear
from fruit_core.straw6d import is_straw6d, read_straw6d


def read_pose_set(
    path: Path, categories: Sequence[Category] = CATEGORIES, classes: Sequence[str] = (), fruit_frame: bool = False
) -> PoseSet | None:
    """None if `path` has no layout with poses. `categories` are those that other people's names may mean."""
    if bop.is_dataset(path):
        return _ours(path, bop.scene_folders(path))
    if is_pear(path):
        return read_pear(path, categories)
    if is_straw6d(path):
        return read_straw6d(path)
    if not (scenes := find_scenes(path)):
        return None
    # A part of one of our sets: its models are only the mean shapes, so it must not be read as plain BOP.
    if (scenes[0] / "scene_fruit.json").exists():
        return _ours(scenes[0].resolve().parent.parent, scenes)
    return read_plain_bop(scenes, categories, classes, fruit_frame)


def _ours(root: Path, scenes: Sequence[Path]) -> PoseSet:
    categories = read_catalogue(root)
    frames = (frame for scene in scenes for frame in bop.read_scene(scene, categories))
    objects = [ResultObject(obj_id, category.name, np.eye(4)) for obj_id, category in enumerate(categories, 1)]
    manifest = read_versioned(root / bop.MANIFEST, bop.FORMAT_VERSION)
    # A simulated rig's recording has its sensor's faults already.
    perfect = bool(manifest.get("simulated")) and not manifest.get("recorded")
    return PoseSet("fruitpose", frames, categories, objects, manifest.get("every_fruit_labelled", True), perfect)
