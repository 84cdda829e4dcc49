"""The lists of nodes in `config/*.graph.yaml`, which launch files and `./run` commands both start."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from ament_index_python import get_package_prefix, get_package_share_path


@dataclass(frozen=True)
class GraphNode:
    package: str
    executable: str
    name: str
    parameters: Path
    arguments: dict[str, str] = field(default_factory=dict)
    """The parameters that are launch arguments too, with their descriptions."""

    def command(self, **overrides: object) -> list[str]:
        """The command line that starts this node without `ros2`."""
        program = Path(get_package_prefix(self.package), "lib", self.package, self.executable)
        command = [str(program), "--ros-args", "-r", f"__node:={self.name}"]
        command += ["--params-file", str(self.parameters)]
        for name, value in overrides.items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        return command


def read_graph(package: str, name: str) -> list[GraphNode]:
    config = get_package_share_path(package) / "config"
    entries = yaml.safe_load((config / f"{name}.graph.yaml").read_bytes())
    return [GraphNode(**entry | {"parameters": config / entry["parameters"]}) for entry in entries]
