import json
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fruit_core import bop
from fruit_core.metrics import axis_error
from fruit_core.transforms import apply, rigid
from seed_perception import InputError, Tracker
from seed_perception.cli import main
from seed_perception.evaluation.switches import Switches
from seed_perception.tracking.followed import MOST_VIEWS
from staged import CAMERA, Actor, Shot, around, inside_ellipsoid
from sweeps import write_sweeps

BERRY = Actor.at((0.02, 0, 0.01))
FRONT, EMPTY = Shot([BERRY], around(0)), Shot([], around(0))
CLUSTER = [
    Actor.at((0.036 * x, 0.02 * ((x + z) % 2), 0.044 * z), scale=1 + 0.12 * x - 0.1 * z)
    for x, z in product((-1, 0, 1), (-1, 0, 1))
]


class Rig:
    def __init__(self, detector, **options):
        self.detector, self.tracker = detector, Tracker(detector, **options)
        self.rng, self.frame = np.random.default_rng(0), 0

    def look(self, shot, with_depth=False, frames=1, stamped=True, fruits=None):
        """The tracks after some frames at 30 Hz, which all have the same errors."""
        fruits, depth = shot.read(self.rng) if fruits is None else fruits, shot.depth(self.rng) if with_depth else None
        fruits = self.detector.with_depth(fruits, CAMERA, depth) if depth else fruits
        for _ in range(frames):
            self.frame += 1
            self.tracker.update(fruits, CAMERA, shot.T_world_camera, self.frame / 30 if stamped else None, depth)
        return self.tracker.tracks


@pytest.fixture
def rig(detector):
    return Rig(detector)


def doubt(track):
    return np.linalg.eigvalsh(track.covariance[:3, :3]) ** 0.5


@pytest.mark.parametrize("angles", [(-30, -15, 0, 15, 30), (30, -30, 0), (-45, 45)])
def test_rgb_views_give_true_size_in_a_dense_cluster(rig, angles):
    for angle in angles:
        tracks = rig.look(Shot(CLUSTER, around(angle)), stamped=False)
    assert len(tracks) == len(CLUSTER)
    for actor in CLUSTER:
        track = min(tracks, key=lambda each: np.linalg.norm(actor.miss(each.T_world_fruit)))
        assert actor.chamfer(rig.tracker.mesh(track), track.T_world_fruit) < 0.0015
        assert np.linalg.norm(track.stem_point - apply(actor.T_world_fruit, actor.mesh.vertices)[-1]) < 0.006


def test_a_rolled_wrist_camera_puts_the_fruit_on_its_world_point(rig):
    rolled = around(40) @ rigid(Rotation.from_euler("zx", (115, 8), degrees=True).as_matrix(), np.zeros(3))
    (track,) = rig.look(Shot([BERRY], rolled), with_depth=True)
    assert np.linalg.norm(BERRY.miss(track.T_world_fruit)) < 0.002
    assert axis_error(track.T_world_fruit, BERRY.T_world_fruit) < 0.25


@pytest.mark.parametrize("with_depth", [False, True])
def test_a_still_camera_neither_shrinks_the_covariance_nor_spins_the_fruit(rig, with_depth):
    (first,) = rig.look(FRONT, with_depth)
    for _ in range(30):
        (track,) = rig.look(FRONT, with_depth, frames=10)
        assert track.T_world_fruit[:3, 0] @ first.T_world_fruit[:3, 0] > 0.9
    assert track.id == first.id
    assert (doubt(track) > 0.85 * doubt(first)).all()
    assert inside_ellipsoid(BERRY.miss(track.T_world_fruit), track.covariance)


def test_the_shape_is_revised_only_when_it_changes(rig):
    fruits = FRONT.read(rig.rng)
    (first,), (same,) = rig.look(FRONT, fruits=fruits), rig.look(FRONT, frames=40, fruits=fruits)
    (measured,) = rig.look(FRONT, with_depth=True)
    assert first.shape_revision == same.shape_revision != measured.shape_revision
    assert np.linalg.norm(BERRY.miss(measured.T_world_fruit)) < 0.002


def test_a_slow_camera_gains_its_baseline_and_keeps_few_views(rig):
    for angle in range(-40, 41):
        (track,) = rig.look(Shot([BERRY], around(angle)), frames=3)
    assert doubt(track).max() < 0.004
    assert len(rig.tracker._followed[0].sightings) == MOST_VIEWS


def test_calibration_error_is_a_floor(detector):
    rig = Rig(detector, calibration_doubt=0.004)
    for angle in range(-60, 61, 20):
        (track,) = rig.look(Shot([BERRY], around(angle)), with_depth=True)
    assert 0.004 < doubt(track).min() < 0.0045


def test_one_view_that_is_flipped_or_misnamed_is_outvoted(rig):
    for angle in (-30, -15, 0, 15):
        shot = Shot([BERRY], around(angle))
        (fruit,) = shot.read(rig.rng)
        if angle == -30:
            fruit = replace(fruit, T_camera_fruit=fruit.T_camera_fruit @ np.diag([1, -1, -1, 1]))
        (track,) = rig.look(shot, fruits=[replace(fruit, category="apple") if angle == 15 else fruit])
    assert track.category == "strawberry"
    assert axis_error(track.T_world_fruit, BERRY.T_world_fruit) < 0.2


def test_hidden_fruit_keeps_its_id_and_picked_fruit_is_forgotten(rig):
    (track,) = rig.look(FRONT, with_depth=True)
    leaf = Shot([], around(0))
    leaf.metres[:] = 0.2
    assert len(rig.look(leaf, with_depth=True, frames=300)) == 1
    assert len(rig.look(Shot([], around(180) @ rigid(np.eye(3), (0, 0, 0.5))), with_depth=True, frames=300)) == 1
    assert [each.id for each in rig.look(FRONT, with_depth=True, frames=5)] == [track.id]
    assert not rig.look(EMPTY, with_depth=True, frames=4)


def test_without_depth_fruit_is_forgotten_slowly_and_only_from_where_it_was_seen(rig):
    rig.look(FRONT, frames=10)
    assert rig.look(Shot([], around(40)), frames=300)
    assert rig.look(EMPTY, frames=60)
    assert not rig.look(EMPTY, frames=120)


def test_a_fruit_detected_twice_has_one_track(rig):
    tracks = rig.look(FRONT, with_depth=True, frames=3, fruits=FRONT.read(rig.rng) + FRONT.read(rig.rng))
    assert [track.id for track in tracks] == [1]
    assert rig.tracker.ids == [1, 1]


def test_a_false_detection_leaves_no_ghost(rig):
    rig.look(FRONT)
    assert not rig.look(EMPTY, frames=4)


def test_a_tentative_track_stays_listed_while_misses_outweigh_its_hits(detector):
    rig = Rig(detector, tentative=True)
    (first,) = rig.look(FRONT)
    assert [track.id for track in rig.look(EMPTY, frames=4)] == [first.id]


@pytest.mark.parametrize("step", [0.002, 0.012])
def test_a_pushed_fruit_is_followed(rig, step):
    for angle in (-30, -15, 0):
        (first,) = rig.look(Shot([BERRY], around(angle)), with_depth=True, frames=3)
    for push in np.arange(step, 0.025, step):
        moved = Actor.at((0.02 + push, 0, 0.01))
        tracks = rig.look(Shot([moved], around(0)), with_depth=True, frames=5)
    assert [track.id for track in tracks] == [first.id]
    assert np.linalg.norm(moved.miss(tracks[0].T_world_fruit)) < 0.008


def test_a_stamp_that_jumps_back_and_clear_both_start_afresh(rig):
    (first,) = rig.look(FRONT, frames=5)
    rig.frame = 0
    (second,) = rig.look(FRONT)
    rig.tracker.clear()
    assert not rig.tracker.tracks
    assert first.id < second.id < rig.look(FRONT)[0].id


def test_bad_arguments_are_named(detector):
    with pytest.raises(InputError, match="calibration_doubt"):
        Tracker(detector, calibration_doubt=-1)
    with pytest.raises(InputError, match="T_world_camera"):
        Tracker(detector).update([], CAMERA, np.full((4, 4), np.nan))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    write_sweeps(root, scenes=1, seed=9600, frames=10)
    return root


def evaluated(data, folder, *options):
    assert main(["evaluate", str(data), *options, "--json", str(folder / "report.json"), "--overwrite"]) == 0
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize(
    ("options", "name", "metres"),
    [
        (["rgbd"], "RGB-D", 0.002),
        (["views", "--fps", "3"], "posed RGB views", 0.006),
        (["rgbd-views", "--fps", "3"], "posed RGB-D views", 0.003),
        (["rgbd", "--still", "30"], "RGB-D, still for 30 frames", 0.006),
    ],
)
def test_evaluate_names_its_input_and_ids_hold_along_a_row(sweep, tmp_path, options, name, metres):
    report = evaluated(sweep, tmp_path, "--input", *options)
    assert report["input"] == name
    assert report["headline"]["recall"] > 0.7
    assert report["headline"]["median_position_error_m"] < metres
    assert report.get("id_switches", 0) <= 1


def test_evaluate_says_when_a_set_has_no_depth(sweep, tmp_path, capsys):
    shutil.copytree(sweep, tmp_path / "lean", ignore=shutil.ignore_patterns("depth", "mask_visib"))
    assert main(["evaluate", str(tmp_path / "lean"), "--input", "rgbd"]) == 1
    assert "no depth image" in capsys.readouterr().err


def test_two_tracks_that_change_places_count_as_two_switches(rig, sweep):
    frame = next(bop.read_frames(sweep))
    one, other = [frame.T_world_camera @ fruit.T_camera_fruit for fruit in frame.fruits if fruit.headline][:2]
    (template,), switches = rig.look(FRONT), Switches()
    for poses in ((one, other), (one, other), (other, one)):
        tracks = [replace(template, id=number, T_world_fruit=pose) for number, pose in enumerate(poses)]
        switches.note_tracks(frame, tracks, ranged=True)
    assert switches.figures()["id_switches"] == 2
