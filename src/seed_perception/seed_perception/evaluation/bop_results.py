"""Detections as the CSV file that bop_toolkit scores."""

from collections.abc import Sequence
from pathlib import Path

from fruit_core.bop import Frame
from fruit_core.catalogue import MM
from fruit_core.files import replacing
from fruit_core.imported import ResultObject
from seed_perception.detector import Detection


class BopResults:
    """We estimate categories, so a detection has a row for each model of its category."""

    def __init__(self, objects: Sequence[ResultObject]) -> None:
        self._objects = objects
        self._lines = ["scene_id,im_id,obj_id,score,R,t,time"]

    def add(self, frame: Frame, found: Sequence[Detection], seconds: float) -> None:
        for fruit in found:
            for model in self._objects:
                if model.category == fruit.category:
                    T = fruit.T_camera_fruit @ model.T_fruit_model
                    R, t = (" ".join(f"{value:.9g}" for value in part) for part in (T[:3, :3].flat, T[:3, 3] * MM))
                    ids = f"{frame.scene_id},{frame.image_id},{model.obj_id}"
                    self._lines.append(f"{ids},{fruit.score:.6f},{R},{t},{seconds:.6f}")

    def write(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text("\n".join(self._lines) + "\n")
