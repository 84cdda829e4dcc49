import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import trimesh
from PIL import Image

from fruit_core.own_category import OwnMesh
from fruit_core.processes import child_process, die_with_parent
from straw6d_sim.cli import main
from straw6d_sim.recipe import Recipe
from straw6d_sim.recipe_files import files_of


@pytest.fixture
def cluster():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        env = os.environ | {
            # Despite its name, it keeps Ray on loopback everywhere, and from asking for a route to a public address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": uuid.uuid4().hex,
            "RAY_TMPDIR": folder,
            "TMPDIR": folder,
            "OMP_NUM_THREADS": "1",
        }
        command = [sys.executable, Path(__file__).with_name("loopback_ray.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen(command, env=env, cwd=folder, preexec_fn=die_with_parent, **pipes) as process:
            address = process.stdout.readline().strip()
            yield SimpleNamespace(address=address, env=env, process=process, folder=Path(folder))


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Options that name a textured mesh, a map with its facts and a photo."""
    monkeypatch.chdir(tmp_path)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    for name in ("mine/maps/apple/red.png", "mine/maps/apple/normals/red.png", "mine/fötös/wall.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        noise.save(name)
    Path("mine/maps/apple/skins.json").write_text(json.dumps({"red.png": {"ripeness": 0.3}}))
    Path("mine/diary.txt").write_text("not an input")
    kiwi = trimesh.creation.icosphere(2).apply_scale((0.025, 0.025, 0.035))
    kiwi.visual = trimesh.visual.TextureVisuals(kiwi.vertices[:, :2] * 20 + 0.5, image=noise)
    kiwi.export("mine/kiwi.obj")
    return ["--mesh", "kiwi=mine/kiwi.obj", "--textures", "mine/maps", "--backgrounds", "mine/fötös"]


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def listening_hosts(process):
    hosts = set()
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            hosts |= {one.laddr.ip for one in child.net_connections() if one.status == psutil.CONN_LISTEN}
    return {host.removeprefix("::ffff:") for host in hosts}


def same_as_local_though_a_machine_dies(cluster, tmp_path, options):
    assert main(["generate", "local", "--jobs", "1", *options]) == 0
    command = ["straw6d-sim", "generate", "spread", "--ray", cluster.address, *options]
    with child_process(command, env=cluster.env) as run:
        deadline = time.monotonic() + 300
        while not (busy := list(cluster.folder.glob("straw6d-*-*/tmp*"))):
            assert run.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        print(busy[0].parent.name.rpartition("-")[2], file=cluster.process.stdin)
        # From here on, only Ray has the maps.
        Path("mine/maps").rename("gone")
        assert listening_hosts(cluster.process) == {"127.0.0.1"}
        assert run.wait(300) == 0
    assert list(cluster.folder.glob("straw6d-*-*")) == [busy[0].parent], "only the dead machine leaves its scratch"
    assert busy[0].exists(), "it died in the middle of a scene"
    local, spread = (contents(tmp_path / name) for name in ("local", "spread"))
    assert local.keys() == spread.keys()
    assert [name for name in local if local[name] != spread[name]] == []


def test_a_cluster_gives_a_local_runs_files_though_a_machine_dies(cluster, inputs, tmp_path):
    options = ["--preset", "produce", "--layout", "studio", "--categories", "apple,kiwi", "--renderer", "opengl"]
    same_as_local_though_a_machine_dies(cluster, tmp_path, [*options, *inputs, "--scenes", "2", "--views", "1"])


@pytest.mark.full
def test_so_does_a_test_set_in_gazebo(cluster, inputs, tmp_path):
    same_as_local_though_a_machine_dies(cluster, tmp_path, ["--preset", "strawberry-test", "--scenes", "3"])


def test_only_what_a_recipe_reads_is_sent(inputs):
    recipe = Recipe(textures=(Path("mine/maps/apple/red.png"),), meshes=(OwnMesh("kiwi", Path("mine/kiwi.obj")),))
    unread = {
        path.name
        for path in set(contents(Path("mine").absolute()))
        - {path.relative_to(Path("mine").absolute()) for path in files_of(recipe)}
    }
    assert unread == {"diary.txt", "wall.png"}


def test_an_address_with_no_cluster_is_named_and_nothing_is_written(tmp_path, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "local", "127.0.0.1:port"):
            assert main(["generate", str(tmp_path / "out"), "--ray", address]) == 1
            assert capsys.readouterr().err.startswith(f"straw6d-sim: --ray {address}: ")
    assert not (tmp_path / "out").exists()
