"""The figures of docs/annotating.md, from simulated recordings: `./run python tests/annotation_figures.py WHAT DIR...`.

WHAT is `own`, `given` or `estimated` for a whole annotation, or `ablation` for the weights.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.surfaces import Surface, chamfer
from fruit_core.transforms import unit
from pear_capture.annotation.annotator import annotate
from pear_capture.annotation.evidence import Evidence
from pear_capture.annotation.given import Given
from pear_capture.annotation.objective import CLOSE, FULL, Objective, Settings
from pear_capture.annotation.scans import Scan
from pear_capture.annotation.solver import moved, solve, twists_between
from pear_capture.annotation.sources import Source
from pear_capture.annotation.survey import Survey
from pear_capture.annotation.weights import Weights
from pear_capture.recording import Recording
from seed_perception import Detector

ABLATIONS = (
    "edge=1", "vgg=0", "colour=0", "vgg=0,colour=0", "vgg=1,colour=1", "dice=0,distance=0", "dice=1,distance=1",
    "edge=0", "depth=0", "consistency=0.01", "colour=0,edge=0,depth=0",
)  # fmt: skip


def opened(folder):
    """The isolated pass with no word of its category, the scan, and its true pose."""
    source = replace(Source.recorded(Recording.open(folder)), occluded={}, category=None)
    scan, truth = Scan.read(folder / "truth/scan.glb"), json.loads((folder / "truth/object.json").read_text())
    return source, scan, truth["T_world_object"] @ np.linalg.inv(scan.T_scan_file)


def errors(T_true, T_found):
    """Millimetres and degrees, with no allowance for symmetry."""
    return np.linalg.norm(twists_between(T_true, T_found).reshape(2, 3), axis=1) * (1000, 180 / np.pi)


def perturbed(rng, T, metres=0.01, degrees=10):
    return moved(T, (unit(rng.normal(size=(2, 3))) * [[metres], [np.radians(degrees)]]).ravel())


def poor_poses(rng, T_camera_scan):
    """Each off by 10 mm and 10°, but every fifth by 10 cm and any turn."""
    poses = [perturbed(rng, pose) for pose in T_camera_scan]
    for row in range(0, len(poses), 5):
        poses[row] = moved(poses[row], np.r_[0.1 * unit(rng.normal(size=3)), Rotation.random(None, rng).as_rotvec()])
    return poses


def whole(what, folder, detector):
    source, scan, T_true = opened(folder)
    given = Given()
    if what == "given":
        true = [np.linalg.inv(read().T_world_camera) @ T_true for read in source.isolated.values()]
        poses = zip(source.isolated, poor_poses(np.random.default_rng(0), true), strict=True)
        given = Given({number: [pose @ scan.T_scan_file] for number, pose in poses})
    result = annotate(source, None if what == "estimated" else scan, given=given, detector=detector)
    target, frames = result.target, result.passes["isolated"]
    if what == "estimated":
        T_true_found = np.linalg.inv(T_true) @ target.T_world_scan
        figure = f"Chamfer {1000 * chamfer(Surface(scan.mesh), Surface(target.scan.mesh), T_true_found):.2f} mm"
    else:
        figure = "{:.2f} mm {:.2f}°".format(*errors(T_true, target.T_world_scan))
    counts = f"{frames.labelled.sum()} of {len(frames.ids)} labelled, {frames.vote.inliers.sum()} inliers"
    print(f"{folder.name}: {target.body.category.name}, {figure}, {counts}, spin known: {target.spin_known}")


def ablation(folders, detector):
    """The last six steps, from 1 mm and 2° off."""
    table = {weights: [] for weights in ABLATIONS}
    for folder in folders:
        source, scan, T_true = opened(folder)
        evidence, ids = Evidence(source.isolated, Survey.of(source.isolated, detector), Given()), list(source.isolated)
        start = perturbed(np.random.default_rng(0), T_true, 0.001, 2)
        crops, first = evidence.at_pose(scan, start, evidence.before_pose(scan, start[:3, 3], ids[:6])[1], ids)
        for weights, rows in table.items():
            state = first
            for level in (CLOSE, FULL):
                objective = Objective(scan, crops, level, Settings(Weights.parse(weights)))
                state = solve(objective, state, 3, learn_noise=True).state
            rows.append(errors(T_true, state.T_world_scan[0]))
    for weights, rows in table.items():
        print(
            "{:<26} mean {:.2f} mm {:.2f}°, worst {:.2f} mm {:.2f}°".format(
                weights, *np.mean(rows, 0), *np.max(rows, 0)
            )
        )


if __name__ == "__main__":
    what, folders, detector = sys.argv[1], [Path(name) for name in sys.argv[2:]], Detector(precision="float32")
    if what == "ablation":
        ablation(folders, detector)
    for folder in folders if what != "ablation" else ():
        whole(what, folder, detector)
