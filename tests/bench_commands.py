"""Each command at a usual size and ten times it: `./run python tests/bench_commands.py [NAME...]`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.transforms import quaternion_xyzw, rigid
from seed_perception.benchmark import SAMPLE

# Each has its usual count, what that counts, and its command. Later ones read what earlier ones wrote.
COMMANDS = {
    "generate": (1, "scenes of 20 views", "straw6d-sim generate scenes{n} --scenes {n} --views 20"),
    "evaluate": (1, "scenes of 20 views", "seed-perception evaluate scenes{n}"),
    "preview": (1, "scenes of 2 views", "straw6d-sim preview preview{n}.png --scenes {n} --views 2"),
    "textures": (1, "skins a category", "straw6d-sim textures skins{n} --variants {n}"),
    "detect": (20, "images", "seed-perception detect {photos} --json found{n}.json"),
    "label": (20, "images", "seed-perception label photos{n} labels{n}.json"),
    "train": (10, "steps a network", "seed-perception train model{n} --synthetic scenes1 --init shipped --steps {n}"),
    "plan": (90, "views", "pear-capture plan --views {n}"),
    "calibrate": (40, "saved poses", "pear-capture calibrate --poses poses{n} --out calibration{n}.json"),
    "record": (9, "views a pass", "pear-capture record recording{n} --views {n}"),
    "check": (9, "views a pass", "pear-capture check recording{n}"),
    "annotate": (9, "views a pass", "pear-capture annotate recording{n} --mesh recording{n}/truth/scan.glb"),
}


def write_inputs(root):
    for count in (20, 200):
        (root / f"photos{count}").mkdir()
        for index in range(count):
            shutil.copy(SAMPLE, root / f"photos{count}/{index}.jpg")
    rng, T_flange_camera = np.random.default_rng(0), rigid(np.eye(3), [0.05, 0, 0.05])
    for count in (40, 400):
        (root / f"poses{count}").mkdir()
        flange = rigid(Rotation.from_rotvec(rng.normal(0, 0.4, (count, 3))).as_matrix(), rng.normal(0, 0.1, (count, 3)))
        camera = rigid(np.eye(3), [0, 0, -0.5]) @ flange @ T_flange_camera
        for name, T in (("base_from_hand", flange), ("target_from_camera", camera)):
            rows = np.c_[T[:, :3, 3] + rng.normal(0, 3e-4, (count, 3)), quaternion_xyzw(T)]
            np.savetxt(root / f"poses{count}/{name}.csv", rows, delimiter=",")


def measure(root, template, count):
    """Wall seconds, and the megabytes of the largest process."""
    photos = " ".join(map(str, sorted(path.relative_to(root) for path in root.glob(f"photos{count}/*"))))
    started = time.perf_counter()
    with (root / "log").open("w") as log:
        process = subprocess.Popen(template.format(n=count, photos=photos).split(), cwd=root, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, (root / "log").read_text()
    return time.perf_counter() - started, usage.ru_maxrss / 1000


def main(names):
    print("| Command | Size | Usual | Ten times | Growth |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(root := Path(folder))
        for name in names or COMMANDS:
            count, unit, template = COMMANDS[name]
            usual, large = (measure(root, template, size) for size in (count, 10 * count))
            cells = " | ".join(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (usual, large))
            print(f"| `{name}` | {count} and {10 * count} {unit} | {cells} | {large[0] / usual[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
