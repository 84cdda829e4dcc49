"""An annotation as the JSON report."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from fruit_core.bop import FORMAT_VERSION
from pear_capture.annotation.annotator import Annotation
from pear_capture.annotation.passes import Pass
from pear_capture.annotation.sources import Source
from pear_capture.recording import ISOLATED

RESIDUALS = {
    "dice": "dice",
    "distance": "distance_px",
    "edge": "on_edges",
    "depth": "depth_m",
    "colour": "colour",
    "vgg": "vgg",
}


def summary(source: Source, annotation: Annotation, visibility: Mapping[str, Mapping[int, float]]) -> dict[str, Any]:
    target, isolated = annotation.target, annotation.passes[ISOLATED]
    T_object_scan = np.linalg.inv(target.scan.T_scan_file)
    flip = target.T_scan_flipped
    return {
        "format_version": FORMAT_VERSION,
        "labels": "model-labelled",
        "simulated": source.simulated,
        "T_world_object": annotation.T_world_object,
        "inliers": np.array(isolated.ids)[isolated.vote.inliers].tolist(),
        "views": sum(len(result.ids) for result in annotation.passes.values()),
        "labelled": sum(map(len, visibility.values())),
        "category": target.body.category.name,
        "ripeness": _number(target.ripeness),
        "T_world_fruit": target.T_world_scan @ target.body.T_scan_fruit,
        "size": target.body.size,
        "lattice": target.body.lattice,
        "lattice_misfit_m": target.body.misfit,
        "shape": "estimated" if target.estimated else "scanned",
        "textured": target.scan.skin is not None,
        "spin_known": target.spin_known,
        "ends_known": flip is None,
        "symmetry": {
            "axis": None if target.spin_known else T_object_scan[:3, 2],
            "point": None if target.spin_known else T_object_scan[:3, 3],
            "flip": None if flip is None else T_object_scan @ flip @ target.scan.T_scan_file,
        },
        "covariance": annotation.covariance,
        "weights": asdict(annotation.weights),
        "frames": [
            {"pass": part, **_frame(annotation, result, row), "visibility": visibility[part].get(result.ids[row])}
            for part, result in annotation.passes.items()
            for row in range(len(result.ids))
        ],
    }


def remarks(report: Mapping[str, Any]) -> list[str]:
    """What a reader must know before trusting the labels."""
    why = "its texture doesn't show it" if report["textured"] else "the mesh has no texture"
    notes = {
        "The shape is estimated from the views, not scanned. What no view shows is a guess.": report["shape"]
        == "estimated",
        f"The turn about its axis is unknown, as {why}. It is declared a symmetry.": not report["spin_known"],
        "It fits as well end for end. That is declared a symmetry.": not report["ends_known"],
        "The recording is simulated.": report["simulated"],
    }
    return [note for note, holds in notes.items() if holds]


def _frame(annotation: Annotation, result: Pass, row: int) -> dict[str, Any]:
    objection, labelled = result.vote.objections[row], bool(result.labelled[row])
    T_camera_object = result.crops.T_camera_view[row] @ result.T_view_scan[row] @ annotation.target.scan.T_scan_file
    return {
        "id": result.ids[row],
        "image": result.crops.source[row],
        "state": "rejected" if not labelled else "carried" if objection else "refined",
        "reason": objection or None,
        "T_camera_object": T_camera_object if labelled else None,
        "from_consensus_m": _number(result.vote.gaps[row, 0]),
        "from_consensus_deg": _number(np.degrees(result.vote.gaps[row, 1])),
        "residuals": {RESIDUALS[name]: _number(values[row]) for name, values in result.residuals.items()},
    }


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
