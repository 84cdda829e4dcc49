"""Installs the pinned environment and builds the workspace, in steps that an interrupted run picks up again.

Runs on the machine's own Python (3.8 or later), so it uses the standard library only.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from variants import ROOT, SetupError, Variant

HOME = Path(os.environ.get("FRUITPOSE_HOME") or ROOT / ".run").resolve()
PREFIX = HOME / "env"
_SITE = PREFIX / "lib/python3.11/site-packages"
_RATTLER = "py-rattler==0.30.0"
# A GPU's own driver comes first, and then the software renderer that we install.
_EGL_DRIVERS = ("/etc", "/usr/share", PREFIX / "share")
_ACTIVATED, _VARIANT = HOME / "activated.json", HOME / "variant.json"
# Messages are slow to compile and seldom change, so they are built apart from the rest.
_MESSAGES = (ROOT / "env/interfaces", ROOT / "src/fruit_interfaces")
# What a sourced ROS, Gazebo, conda or virtual environment leaves in the shell. Network settings stay.
_FOREIGN = re.compile(
    r"(AMENT|COLCON|CMAKE|CATKIN)_.*|CONDA_(PREFIX.*|SHLVL|DEFAULT_ENV)|VIRTUAL_ENV|PYTHON(PATH|HOME)|LD_LIBRARY_PATH"
    r"|ROS_(DISTRO|VERSION|PYTHON_VERSION|PACKAGE_PATH|ROOT|ETC_DIR)|RMW_IMPLEMENTATION|(GZ|IGN|OGRE2?)_.*PATH"
)


def prepare(variant: Variant | None = None) -> dict[str, str]:
    """Do whichever steps are out of date, and return the environment variables to run commands with.

    With no `variant`, the last one holds.
    """
    if re.search(r"\s", str(HOME)):
        raise SetupError(
            f"conda packages can't be installed under '{HOME}'; set FRUITPOSE_HOME to a path without spaces"
        )
    HOME.mkdir(parents=True, exist_ok=True)
    (HOME / "COLCON_IGNORE").touch()
    if variant:
        _VARIANT.write_text(json.dumps(variant._asdict()))
    variant = Variant(**json.loads(_VARIANT.read_text())) if _VARIANT.exists() else Variant()
    (conda, pip, alone), franky = variant.packages(), variant.franky_build()
    steps: list[tuple[str, object, Callable[[], None]]] = [
        ("Installing Python, Gazebo, PyTorch and compilers", (conda, HOME), lambda: _install_conda(conda)),
        ("Installing ROS 2 and Python packages", (pip, alone + franky), lambda: _install_pip(pip, alone, franky)),
        ("Building the messages", [_contents(folder, "**/*.*") for folder in _MESSAGES], _build_interfaces),
        ("Building the workspace", _workspace_inputs(), _build_workspace),
    ]
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        digest = hashlib.sha256()
        for number, (title, inputs, step) in enumerate(steps, 1):
            digest.update(repr(inputs).encode())
            done = HOME / f"step{number}.done"
            if not done.exists() or done.read_text() != digest.hexdigest():
                print(f"[{number}/{len(steps)}] {title}", file=sys.stderr, flush=True)
                for later in range(number, len(steps) + 1):
                    (HOME / f"step{later}.done").unlink(missing_ok=True)
                step()
                done.write_text(digest.hexdigest())
    return _over_shell(json.loads(_ACTIVATED.read_text()))


def _contents(folder: Path, pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(folder.glob(pattern))]


def _python_packages() -> list[Path]:
    return sorted(path.parent for path in ROOT.glob("src/*/*/__init__.py"))


def _workspace_inputs() -> object:
    """Sources are linked rather than copied, so only these call for a new build."""
    files = (path for folder in ("launch", "config", "src/*/scripts") for path in ROOT.glob(f"{folder}/[!.]*"))
    return (
        sorted(path for path in files if path.is_file()),
        _python_packages(),
        _contents(ROOT, "src/*/CMakeLists.txt"),
        _contents(ROOT, "src/*/package.xml"),
        _contents(ROOT, "env/*.py"),
    )


def _shell() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not _FOREIGN.fullmatch(name)}
    sourced = {os.path.join(prefix, "bin") for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(":") if prefix}
    folders = os.environ.get("PATH", os.defpath).split(":")
    kept["PATH"] = ":".join(
        folder for folder in folders if folder not in sourced and not folder.startswith("/opt/ros/")
    )
    # ONNX Runtime reports to Microsoft unless told not to.
    return {"ORT_DISABLE_TELEMETRY": "1", **kept, "PYTHONNOUSERSITE": "1"}


def _over_shell(activated: dict[str, str]) -> dict[str, str]:
    shell = _shell()
    return {**shell, **activated, "PATH": f"{activated['PATH']}:{shell['PATH']}"}


def _activate(*setups: Path) -> dict[str, str]:
    """The variables that the environment's own scripts and colcon's `setups` set."""
    libraries = [PREFIX / "lib", *sorted(_SITE.glob("ros_*.libs")), *sorted(_SITE.glob("nvidia/*/lib"))]
    variables = {
        "PATH": f"{PREFIX}/bin:{os.defpath}",
        "CONDA_PREFIX": str(PREFIX),
        "AMENT_PREFIX_PATH": str(PREFIX),
        "CMAKE_PREFIX_PATH": str(PREFIX),
        # The ROS wheels would set the library path by restarting Python, which aborts Gazebo.
        "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "__EGL_VENDOR_LIBRARY_DIRS": ":".join(f"{root}/glvnd/egl_vendor.d" for root in _EGL_DRIVERS),
    }
    scripts = [*sorted(PREFIX.glob("etc/conda/activate.d/*.sh")), *setups]
    dump = "for script; do . \"$script\" >&2; done; python -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    found = json.loads(subprocess.check_output(["bash", "-c", dump, "bash", *scripts], env=variables))
    found["PATH"] = found["PATH"].replace(f":{os.defpath}", "")
    return {name: value for name, value in found.items() if name not in ("PWD", "OLDPWD", "SHLVL", "_", "LC_CTYPE")}


def _call(*command: str | Path, env: dict[str, str] | None = None) -> None:
    if subprocess.call(command, env=env or _shell(), cwd=HOME, stdout=sys.stderr):
        raise SetupError(f"{Path(command[0]).name} failed, as shown above; the same command tries this step again")


def _micromamba() -> str | Path:
    if installed := shutil.which("micromamba"):
        return installed
    tools = HOME / "bootstrap"
    shutil.rmtree(tools, ignore_errors=True)
    python = tools / "bin/python"
    if importlib.util.find_spec("pip"):
        python = Path(sys.executable)
    else:
        _call(sys.executable, "-m", "venv", tools)
    _call(python, "-m", "pip", "install", "--target", tools / "rattler", _RATTLER)
    _call(
        python,
        ROOT / "env/get_micromamba.py",
        tools / "micromamba",
        env={**_shell(), "PYTHONPATH": str(tools / "rattler")},
    )
    return tools / "micromamba/bin/micromamba"


def _install_conda(packages: list[str]) -> None:
    shutil.rmtree(PREFIX, ignore_errors=True)
    shutil.rmtree(HOME / "colcon", ignore_errors=True)
    channel = ("--override-channels", "--channel", "conda-forge")
    _call(_micromamba(), "create", "--yes", "--root-prefix", HOME / "mamba", "--prefix", PREFIX, *channel, *packages)


def _install_pip(packages: list[str], alone: list[str], franky: list[str]) -> None:
    env = {**_shell(), "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1"}
    # Python compiles the few modules that are used when they are first imported.
    options = ("--no-compile", "--no-warn-script-location", "--root-user-action=ignore")
    pip = (PREFIX / "bin/python", "-m", "pip")
    # pip takes any robot's build of franky for the usual one.
    if any(_SITE.glob("franky_control-*+*.dist-info")):
        _call(*pip, "uninstall", "--yes", "--root-user-action=ignore", "franky-control", env=env)
    for selection in (packages, *(["--no-deps", *pins] for pins in (alone, franky) if pins)):
        _call(*pip, "install", *options, *selection, env=env)
    # The wheels' CMake files name the Python of the machine that built them.
    for path in PREFIX.glob("share/**/*.cmake"):
        if b"/opt/python/cp311-cp311" in (text := path.read_bytes()):
            path.write_bytes(text.replace(b"/opt/python/cp311-cp311", bytes(PREFIX)))


def _colcon(name: str, selection: tuple[str | Path, ...], *underlays: Path) -> None:
    base = HOME / "colcon" / name
    shutil.rmtree(base, ignore_errors=True)
    _call(
        *("colcon", "--log-base", base / "log", "build", "--base-paths", *selection),
        *("--build-base", base / "build", "--install-base", base / "install", "--merge-install", "--symlink-install"),
        *(
            "--cmake-args",
            "--no-warn-unused-cli",
            "-Wno-dev",
            "-DBUILD_TESTING=OFF",
            f"-DPython3_EXECUTABLE={PREFIX}/bin/python",
        ),
        env={**_over_shell(_activate(*underlays)), "COLCON_LOG_LEVEL": "error"},
    )


def _setup_script(name: str) -> Path:
    return HOME / "colcon" / name / "install/local_setup.bash"


def _build_interfaces() -> None:
    _colcon("interfaces", _MESSAGES)


def _build_workspace() -> None:
    _colcon("workspace", (ROOT / "src", "--packages-ignore", "fruit_interfaces"), _setup_script("interfaces"))
    # colcon links file by file. With each folder linked whole, a new module needs no build.
    for package in _python_packages():
        for installed in list(_setup_script("workspace").parent.glob(f"lib/*/site-packages/{package.name}")):
            shutil.rmtree(installed)
            installed.symlink_to(package)
    _ACTIVATED.write_text(json.dumps(_activate(_setup_script("interfaces"), _setup_script("workspace"))))
