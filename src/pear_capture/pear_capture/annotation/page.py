"""The HTML report: outlines before and after, residuals, and rejected frames. It needs nothing beside it."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from fruit_core.arrays import Array
from pear_capture.annotation.annotator import Annotation
from pear_capture.annotation.drawings import silhouette
from pear_capture.annotation.passes import Pass
from pear_capture.annotation.report import RESIDUALS, remarks

BEFORE, AFTER = (255, 150, 0), (0, 225, 255)
_SIDE, _MOST_SHOWN = 176, 120


def write_page(path: Path, name: str, annotation: Annotation, report: Mapping[str, Any]) -> None:
    """A long pass is shown by an even sample of its frames, and likewise its rejected ones."""
    sections = {}
    for part, result in annotation.passes.items():
        frames = [frame for frame in report["frames"] if frame["pass"] == part]
        for title, rows in (
            (f"Rejected frames, {part}", ~result.labelled),
            (f"Labelled frames, {part}", result.labelled),
        ):
            shown = np.flatnonzero(rows)[:: (int(rows.sum()) - 1) // _MOST_SHOWN + 1 or 1]
            cards = [(frames[row], _pair(annotation, result, row)) for row in shown]
            if cards:
                sections[f"{title}: {rows.sum()}"] = cards
    _render(path, name=name, report=report, remarks=remarks(report), sections=sections, residuals=RESIDUALS.values())


def write_tracks_page(path: Path, name: str, report: Mapping[str, Any], pictures: Mapping[int, Array]) -> None:
    _render(path, name=name, report=report, pictures=pictures)


def outlined(rgb: Array, mask: Array, colour: tuple[int, int, int]) -> Array:
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return cv2.drawContours(np.array(rgb), contours, -1, colour, 1)


def _pair(annotation: Annotation, result: Pass, row: int) -> Array:
    rgb, halves = cv2.resize(result.crops.rgb[row], (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC), []
    for pose, colour in ((result.T_view_before[row], BEFORE), (result.T_view_scan[row], AFTER)):
        mesh = annotation.target.scan.fine.mesh
        known = np.isfinite(pose).all()
        halves.append(outlined(rgb, silhouette(mesh, pose, result.crops, row, _SIDE), colour) if known else rgb)
    return np.hstack(halves)


def _render(path: Path, **content: Any) -> None:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["jpeg"] = _jpeg
    environment.filters["shown"] = lambda value, scale=1, digits=2: (
        "-" if value is None else f"{value * scale:.{digits}f}"
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    path.write_text(template.render(**content), "utf-8", errors="replace")


def _jpeg(rgb: Array) -> str:
    encoded = cv2.imencode(".jpg", np.ascontiguousarray(rgb[..., ::-1]), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"
