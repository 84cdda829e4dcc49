"""Labels as a data set: BOP with our side files, and PEAR's layout beside it on request."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from scipy.spatial.distance import pdist

from fruit_core import bop
from fruit_core.bop_writer import SceneWriter
from fruit_core.catalogue import MM, write_catalogue
from fruit_core.categories import CATEGORY_NAMES, Category
from fruit_core.errors import InputError
from fruit_core.files import read_json, write_json
from fruit_core.fruit import Fruit
from fruit_core.mesh_files import write_mesh
from fruit_core.meshes import Mesh
from fruit_core.pear_writer import PearWriter
from pear_capture.annotation.annotator import Annotation
from pear_capture.annotation.labels import Posed, labelled
from pear_capture.annotation.sources import Source, shots
from pear_capture.annotation.target import Target
from pear_capture.recording import OCCLUDED

REPORT, PAGE, ESTIMATED_MESH, PEAR = "annotation.json", "report.html", "estimated.ply", "pear"


@contextmanager
def new_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder that becomes `folder` only if the block succeeds. Only earlier labels are ever replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder")
    if folder.exists() and any(folder.iterdir()):
        if not (folder / REPORT).is_file() or not bop.is_dataset(folder):
            raise InputError(f"{folder}: not empty, and not from annotate; name a new folder")
        if not overwrite:
            raise InputError(f"{folder}: holds labels already; name a new folder or pass --overwrite")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    holder = Path(mkdtemp(prefix=f".{folder.name}.partial", dir=folder.parent))
    try:
        (scratch := holder / "new").mkdir()
        yield scratch
        # The folder itself stays, since it may be a mount or someone's working directory.
        folder.mkdir(exist_ok=True)
        for entry in scratch.iterdir():
            if (folder / entry.name).exists():
                shutil.move(folder / entry.name, holder / f"old-{entry.name}")
        for stale in {ESTIMATED_MESH, PEAR, PAGE} & {entry.name for entry in folder.iterdir()}:
            shutil.move(folder / stale, holder / f"old-{stale}")
        for entry in list(scratch.iterdir()):
            shutil.move(entry, folder / entry.name)
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def start_dataset(root: Path, source: Source, categories: Sequence[Category], every_fruit: bool) -> None:
    manifest = {"format_version": bop.FORMAT_VERSION, "simulated": source.simulated, "recorded": True}
    write_json(root / bop.MANIFEST, manifest | {"labels": "model-labelled", "every_fruit_labelled": every_fruit})
    write_catalogue(root, categories)


def write_benchmark(
    root: Path, source: Source, annotation: Annotation, categories: Sequence[Category], pear: bool = False
) -> dict[str, dict[int, float]]:
    """A scene for each pass. Returns each labelled frame's visibility."""
    target, names = annotation.target, [category.name for category in categories]
    body, T_file_scan = target.body, np.linalg.inv(target.scan.T_scan_file)
    name, mesh = body.category.name, target.scan.mesh.transformed(np.linalg.inv(body.T_scan_fruit))
    start_dataset(root, source, categories, every_fruit=False)
    if name in CATEGORY_NAMES:
        _use_as_model(root, names.index(name) + 1, mesh, target)
    if target.estimated:
        write_mesh(root / ESTIMATED_MESH, mesh)
    (root / "splits").mkdir()
    as_pear = PearWriter(root / PEAR, name, target.scan.mesh.transformed(T_file_scan), annotation.T_world_object)
    visibility, wanted = dict[str, dict[int, float]](), []
    for scene, (part, result) in enumerate(annotation.passes.items()):
        writer = SceneWriter(bop.scene_folder(root, scene), names=names, meshes={0: mesh})
        write_json(root / f"splits/{scene:06d}.json", {"setting": part})
        poses = dict(
            zip(np.array(result.ids)[result.labelled].tolist(), result.T_camera_scan[result.labelled], strict=True)
        )
        visibility[part] = {}
        for number, shot in shots({number: getattr(source, part)[number] for number in poses}, "writing"):
            fruit = Fruit(
                name, target.ripeness, np.zeros(4), poses[number] @ body.T_scan_fruit, body.size, body.lattice
            )
            T_world_camera = target.T_world_scan @ np.linalg.inv(poses[number])
            capture = labelled(shot, T_world_camera, [Posed(fruit, 0, mesh, target.palette)])
            writer.add(capture, number)
            visibility[part][number] = share = sum(each.visibility for each in capture.fruits)
            if share >= 0.1:
                wanted.append({"scene_id": scene, "im_id": number, "obj_id": names.index(name) + 1, "inst_count": 1})
            if pear:
                as_pear.add(number, capture, occluded=part == OCCLUDED)
        writer.finish()
    write_json(root / "test_targets_bop19.json", wanted, indent=None)
    if pear:
        as_pear.finish(simulated=source.simulated, labels="model-labelled")
    return visibility


def _use_as_model(root: Path, obj_id: int, mesh: Mesh, target: Target) -> None:
    """BOP's tools score against `models`, so this fruit's own surface takes the place of its category's mean one."""
    write_mesh(root / f"models/obj_{obj_id:06d}.ply", mesh, 1 / MM)
    info, points = read_json(root / "models/models_info.json"), mesh.vertices * MM
    entry = info[str(obj_id)]
    entry["diameter"] = pdist(points[np.unique([(points @ way).argmax() for way in target.scan.fine.normals])]).max()
    for axis, low, length in zip("xyz", points.min(0), np.ptp(points, axis=0), strict=True):
        entry[f"min_{axis}"], entry[f"size_{axis}"] = low, length
    entry.pop("symmetries_continuous", None)
    T_fruit_scan = np.linalg.inv(target.body.T_scan_fruit)
    if not target.spin_known:
        entry["symmetries_continuous"] = [{"axis": T_fruit_scan[:3, 2], "offset": T_fruit_scan[:3, 3] * MM}]
    if target.T_scan_flipped is not None:
        flip = T_fruit_scan @ target.T_scan_flipped @ target.body.T_scan_fruit
        flip[:3, 3] *= MM
        entry["symmetries_discrete"] = [flip.ravel()]
    write_json(root / "models/models_info.json", info)
