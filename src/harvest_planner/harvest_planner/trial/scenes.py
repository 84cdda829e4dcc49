"""A trial's folder. Each scene is harvested, judged and stored whole, so a stopped trial goes on where it was."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from franka_arm.workcell import Workcell
from fruit_core.arrays import Array
from fruit_core.files import claim_resumable, read_versioned, write_json
from fruit_core.row_truth import RowTruth
from harvest_planner.judge import Judge
from harvest_planner.row import basket
from harvest_planner.tool import Tool
from harvest_planner.trial import INPUTS
from harvest_planner.trial.animation import write_animation
from harvest_planner.trial.figures import describe, explain_misses, totals
from harvest_planner.trial.page import write_page

_FORMAT = 1


@dataclass(frozen=True)
class Harvested:
    """What one run of the nodes leaves."""

    path: Array
    """The true path: rows of simulator time, seven joints and the gap between the fingers."""
    views: list[tuple[float, Array]]
    """The camera's pictures, with their simulator times."""
    planner: dict[str, Any]
    """The planner's own account, which decides no count."""


Harvester = Callable[[dict[str, object], int, Path], Harvested]
"""Takes launch arguments, the most fruit to pick and a file for the nodes' output."""


@dataclass(frozen=True)
class Trial:
    folder: Path
    seed: int
    input: str
    workcell: Path
    gripper: Path
    max_fruit: int = 0

    def run(self, count: int, harvest: Harvester) -> dict[str, Any]:
        workcell = Workcell.read(self.workcell)
        tool = Tool.read(self.gripper, workcell.gripper)
        basket(workcell)
        head = {"format_version": _FORMAT, "simulated": True, "seed": self.seed, "input": self.input}
        files = {name: getattr(self, name).read_text("utf-8", "replace") for name in ("workcell", "gripper")}
        claim_resumable(self.folder / "trial.json", head | files | {"max_fruit": self.max_fruit})
        print(f"Harvesting in simulation. If this stops, --out {self.folder} carries on.", flush=True)
        scenes = []
        for seed in range(self.seed, self.seed + count):
            record = self.folder / f"scene-{seed}" / "result.json"
            if not record.exists():
                write_json(record, self._scene(seed, record.parent, harvest, workcell, tool))
            scenes.append(read_versioned(record, _FORMAT))
            print(f"scene {seed}: {describe(scenes[-1])}", flush=True)
        report = head | totals(scenes) | {"scenes": scenes}
        write_json(self.folder / "report.json", report)
        write_page(self.folder / "report.html", report)
        return report

    def _scene(self, seed: int, folder: Path, harvest: Harvester, workcell: Workcell, tool: Tool) -> dict[str, Any]:
        folder.mkdir(exist_ok=True)
        paths = {"truth_folder": folder, "workcell": self.workcell, "gripper": self.gripper}
        arguments = {"seed": seed, **INPUTS[self.input]} | {name: str(path.resolve()) for name, path in paths.items()}
        done = harvest(arguments, self.max_fruit, folder / "nodes.log")
        np.save(folder / "path.npy", done.path)
        judge = Judge(RowTruth.read(folder), workcell, tool)
        judge.watch(done.path[:, 0], done.path[:, 1:8], done.path[:, 8])
        verdict = judge.summary()
        verdict["fruits"] = explain_misses(verdict["fruits"], done.planner["fruits"])
        write_animation(folder / "animation.gif", judge, verdict, done.views)
        animation = f"{folder.name}/animation.gif"
        return {"format_version": _FORMAT, "seed": seed, **verdict, "planner": done.planner, "animation": animation}
