"""What the manifests, pins, images and docs say about each other and about the code."""

import ast
import re
import subprocess
import sys
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PACKAGES = sorted(path.parent.name for path in ROOT.glob("src/*/package.xml"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [Requirement(text) for texts in PROJECT["optional-dependencies"].values() for text in texts]
ROSDEP_KEYS = {
    "PIL": "python3-pil", "cv2": "python3-opencv", "jinja2": "python3-jinja2", "matplotlib": "python3-matplotlib",
    "moveit": "moveit_py", "mpl_toolkits": "python3-matplotlib", "numpy": "python3-numpy",
    "onnxruntime": "python3-onnxruntime-pip", "rosbags": "python3-rosbags-pip", "scipy": "python3-scipy",
    "tqdm": "python3-tqdm", "trimesh": "python3-trimesh-pip", "yaml": "python3-yaml",
}  # fmt: skip
"""For modules of another name. Any other import is a ROS package, or comes with a pip extra."""
MODULES = {
    "franky-control": "franky",
    "google-genai": "google",
    "pyorbbecsdk2": "pyorbbecsdk",
    "roboplan-core": "roboplan",
}
OPTIONAL = {MODULES.get(one.name, one.name.replace("-", "_")) for one in EXTRAS}
NOT_IMPORTED = {
    "franka_arm": {"moveit_planners_ompl"},
    "straw6d_sim": {"gz_msgs_vendor", "gz_sim_vendor", "gz_transport_vendor"},
}


@cache
def needs(package):
    """The rosdep keys of what a package imports, and of the nodes that its launch files start."""
    modules = set()
    for path in (ROOT / "src" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    for name in re.findall(r"launch/(\w+)\.launch\.py", (ROOT / "src" / package / "CMakeLists.txt").read_text()):
        graphs = (yaml.safe_load(path.read_bytes()) for path in ROOT.glob(f"config/{name}*.graph.yaml"))
        modules |= {"ros2launch", *(entry["package"] for graph in graphs for entry in graph)}
    # It imports perception, so perception's launch file can only offer its camera where it happens to be installed.
    modules -= {"pear_capture"} if package == "seed_perception" else set()
    modules -= {package, *sys.stdlib_module_names, *OPTIONAL}
    return {ROSDEP_KEYS.get(module, module) for module in modules} | NOT_IMPORTED.get(package, set())


def declared(package):
    return {entry.text for entry in ElementTree.parse(ROOT / "src" / package / "package.xml").findall("exec_depend")}


def set_up(tmp_path, *options):
    command = [sys.executable, ROOT / "run", "setup", *options]
    return subprocess.run(
        command, env={"FRUITPOSE_HOME": tmp_path / "home", "PATH": ""}, capture_output=True, text=True
    )


@pytest.mark.parametrize("package", sorted(set(PACKAGES) - {"fruit_interfaces"}))
def test_a_manifest_names_what_its_package_needs_and_no_more(package):
    assert declared(package) == needs(package)


def test_the_packages_have_an_order_to_be_built_in():
    TopologicalSorter({package: declared(package) for package in PACKAGES}).prepare()


@pytest.mark.parametrize("name", ["docs/install.md", "docker/Dockerfile"])
def test_rosdep_skips_exactly_the_keys_that_ubuntu_would_refuse_to_pip_install(name):
    (skipped,) = re.findall(r'--skip-keys "(.*)"', (ROOT / name).read_text())
    assert set(skipped.split()) == {key for package in PACKAGES for key in declared(package) if key.endswith("-pip")}


@pytest.mark.parametrize("options", [[], ["--cuda"]])
def test_pins_lie_in_the_ranges_and_agree_with_the_image(tmp_path, options):
    lines = set_up(tmp_path, "--list", *options).stdout.split()
    pins = {canonicalize_name(name): version for name, version, *_ in (re.split("=+", line) for line in lines)}
    assert len(pins) == len(lines) > 50
    for wanted in [*map(Requirement, PROJECT["dependencies"]), *EXTRAS]:
        assert wanted.name not in pins or pins[wanted.name] in wanted.specifier, wanted
    for cpu, cuda in (("onnxruntime", "onnxruntime-gpu"), ("pytorch-cpu", "torch")):
        assert (cpu in pins, cuda in pins) == (not options, bool(options))
    for name, version in re.findall(r"([\w-]+)==([\d.]+)", (ROOT / "docker/Dockerfile").read_text()) if options else ():
        assert pins[name] == version


def test_setup_gives_each_robot_the_documented_franky_build(tmp_path):
    rows = re.findall(r"^\| (\d) \|.*`(.*)` \|$", (ROOT / "docs/install.md").read_text(), re.MULTILINE)
    assert len(rows) == 7
    for server, build in rows:
        listed = set_up(tmp_path, "--list", "--robot-server", server, "--franky-index", tmp_path.as_uri())
        assert listed.stdout.split()[-1] == f"franky-control=={build}"


@pytest.mark.parametrize(
    ("options", "cause"), [("--cuda", "nvidia-smi"), ("--robot-server 5", "--franky-index"), ("--cdua", "--cdua")]
)
def test_setup_refuses_before_it_touches_the_environment(tmp_path, options, cause):
    result = set_up(tmp_path, *options.split())
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and cause in line
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("name", ["perception", "capture", "harvest"])
def test_rviz_shows_only_topics_that_the_code_names(name):
    code = "".join(path.read_text() for path in ROOT.glob("src/*/*/**/*.py"))
    displays = yaml.safe_load((ROOT / f"config/{name}.rviz").read_bytes())["Visualization Manager"]["Displays"]
    topics = [value["Value"] for display in displays for key, value in display.items() if key.endswith("Topic")]
    assert len(topics) >= 4
    assert [topic for topic in topics if f'"{topic}"' not in code] == []
