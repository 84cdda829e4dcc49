"""The lists of nodes in `config/*.graph.yaml`, which launch files and `./run` commands both start."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from ament_index_python import get_package_prefix, get_package_share_path

from fruit_core.errors import InputError
from fruit_core.processes import child_process


@dataclass(frozen=True)
class GraphNode:
    package: str
    executable: str
    name: str
    parameters: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)
    """Parameters that this graph sets, over the file's."""
    arguments: dict[str, str] = field(default_factory=dict)
    """The parameters that are launch arguments too, with their descriptions."""
    switches: dict[str, str] = field(default_factory=dict)
    """Launch arguments that only choose among nodes, with their descriptions."""
    when: dict[str, str] = field(default_factory=dict)
    """The node starts only if each of these arguments matches its regular expression. One not given is empty."""

    def is_wanted(self, given: Mapping[str, object]) -> bool:
        return all(re.fullmatch(pattern, str(given.get(name, ""))) for name, pattern in self.when.items())

    def command(self, **overrides: object) -> list[str]:
        """The command line that starts this node without `ros2`."""
        program = Path(get_package_prefix(self.package), "lib", self.package, self.executable)
        command = [str(program), "--ros-args", "-r", f"__node:={self.name}"]
        command += ["--params-file", str(self.parameters)] if self.parameters else []
        for name, value in (self.values | overrides).items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False, default=str)}"]
        return command


def read_graph(package: str, name: str) -> list[GraphNode]:
    config = get_package_share_path(package) / "config"
    entries = yaml.safe_load((config / f"{name}.graph.yaml").read_bytes())
    for entry in entries:
        if "parameters" in entry:
            entry["parameters"] = config / entry["parameters"]
        # `files` sets parameters to the paths of files beside the graph.
        files = {parameter: str(config / file) for parameter, file in entry.pop("files", {}).items()}
        entry["values"] = entry.get("values", {}) | files
    return [GraphNode(**entry) for entry in entries]


def choose(nodes: list[GraphNode], given: Mapping[str, object]) -> list[GraphNode]:
    """The nodes that these arguments start. A switch that no node knows is refused, since it would start too few."""
    for name in {name for node in nodes for name in node.switches} & given.keys():
        patterns = sorted({node.when[name] for node in nodes if name in node.when})
        patterns += ["false"] * ("true" in patterns)
        if not any(re.fullmatch(pattern, str(given[name])) for pattern in patterns):
            known = sorted({word for pattern in patterns for word in pattern.split("|") if word})
            raise InputError(f"{name} must be {' or '.join(known)}, not {given[name]!r}")
    return [node for node in nodes if node.is_wanted(given)]


@contextmanager
def started(
    package: str, graph: str, given: Mapping[str, object], **options: Any
) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
    """Run the processes, by node name, that the launch file would start with these arguments."""
    given = {name: value for name, value in given.items() if value not in (None, "")}
    with ExitStack() as stack:
        processes = {}
        for node in choose(read_graph(package, graph), given):
            command = node.command(**{name: given[name] for name in node.arguments if name in given})
            processes[node.name] = stack.enter_context(child_process(command, **options))
        yield processes
