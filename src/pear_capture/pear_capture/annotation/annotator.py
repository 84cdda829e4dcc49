"""Labels one fruit in posed views, with no clicking (PEAR III-C). The command line and Python programs call this."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from fruit_core.arrays import Array
from fruit_core.categories import category_index
from fruit_core.errors import InputError, blame
from fruit_core.shots import Shot
from pear_capture.annotation.consensus import NoConsensus
from pear_capture.annotation.drawings import silhouette
from pear_capture.annotation.evidence import Evidence
from pear_capture.annotation.given import Given
from pear_capture.annotation.masks import Palette
from pear_capture.annotation.objective import FULL, NEAR, Objective, Settings
from pear_capture.annotation.passes import Pass, isolated_pass, occluded_pass
from pear_capture.annotation.scans import Scan
from pear_capture.annotation.shape import estimate_target
from pear_capture.annotation.solver import solve
from pear_capture.annotation.sources import Source
from pear_capture.annotation.survey import Survey
from pear_capture.annotation.target import Target, find_target
from pear_capture.annotation.texture_terms import first_layers
from pear_capture.annotation.weights import Weights
from pear_capture.recording import ISOLATED, OCCLUDED
from seed_perception import Detector

_MOST_SPIN_DOUBT = np.radians(0.3)
_STEPS_ALONE, _COLOUR_VIEWS = 8, 20


@dataclass(frozen=True)
class Annotation:
    target: Target
    """With the consensus for its pose."""
    covariance: Array
    """6x6 of the scan's centre and turn, in the world frame."""
    passes: dict[str, Pass]
    weights: Weights

    @property
    def T_world_object(self) -> Array:
        """Of the mesh file's own frame, in metres."""
        return self.target.T_world_scan @ self.target.scan.T_scan_file


def annotate(
    source: Source,
    scan: Scan | None = None,
    *,
    category: str | None = None,
    given: Given | None = None,
    detector: Detector | None = None,
    settings: Settings | None = None,
) -> Annotation:
    """With no `scan`, the shape is estimated. Raises NoConsensus where the views don't agree on a pose."""
    detector, settings, category = detector or Detector(), settings or Settings(), category or source.category
    if category:
        with blame("--category"):
            category_index(category, list(detector.categories))
    if given and given.poses and not scan:
        raise InputError("--initial-poses needs --mesh, whose poses they are")
    if scan and scan.skin and settings.weights.vgg:
        try:
            first_layers(settings.device)
        except InputError as error:
            # A robot's computer is often offline, and the colour term does nearly as well alone.
            print(f"warning: {error}; going on with vgg=0", file=sys.stderr)
            settings = replace(settings, weights=replace(settings.weights, vgg=0))
    evidence = Evidence(source.isolated, Survey.of(source.isolated, detector), given or Given())
    try:
        if scan:
            target = find_target(evidence, scan, category, detector.categories, settings)
        else:
            target = estimate_target(evidence, category, detector.categories, settings)
        isolated, solution = isolated_pass(evidence, target, settings)
    except NoConsensus as error:
        raise NoConsensus(f"{source.name}: {error}") from None
    T_world_scan, covariance = solution.state.T_world_scan[0], solution.covariance[0]
    spin_doubt = np.sqrt(T_world_scan[:3, 2] @ covariance[3:, 3:] @ T_world_scan[:3, 2])
    spin_known = target.spin_known and bool(spin_doubt < _MOST_SPIN_DOUBT or not target.body.category.axisymmetric)
    target, passes = replace(target, T_world_scan=T_world_scan, spin_known=spin_known), {ISOLATED: isolated}
    if source.occluded:
        passes[OCCLUDED] = occluded_pass(evidence, source.occluded, target, isolated, solution.state, settings)
    target = replace(target, palette=_whole_palette(target, isolated))
    return Annotation(target, covariance, passes, settings.weights)


def refine(
    shot: Shot, scan: Scan, T_camera_object: Array, mask: Array | None = None, settings: Settings | None = None
) -> Array:
    """One frame alone, from a pose of the mesh file's frame that is within about 10 mm and 10°."""
    shot, settings = replace(shot, T_world_camera=np.eye(4)), settings or Settings()
    views, T_camera_scan = {0: lambda: shot}, T_camera_object @ np.linalg.inv(scan.T_scan_file)
    given = Given() if mask is None else Given(masks={0: [lambda camera: mask]})
    evidence = Evidence(views, Survey.of(views, Detector()), given)
    palette = evidence.before_pose(scan, T_camera_scan[:3, 3], [0])[1]
    crops, state = evidence.at_pose(scan, T_camera_scan, palette, [0])
    for level in (NEAR, FULL):
        state = solve(Objective(scan, crops, level, settings), state, _STEPS_ALONE).state
    return crops.T_camera_view[0] @ state.T_view_scan[0, 0] @ scan.T_scan_file


def _whole_palette(target: Target, isolated: Pass) -> Palette:
    """With the colours of stem and calyx, which the first masks leave out."""
    rows = np.flatnonzero(isolated.labelled)[:: len(isolated.ids) // _COLOUR_VIEWS + 1]
    masks = [silhouette(target.scan.fine.mesh, isolated.T_view_scan[row], isolated.crops, row) for row in rows]
    return Palette.inside(isolated.crops.rgb[rows], np.array(masks))
