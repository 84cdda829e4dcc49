"""A graph of nodes as a launch description."""

import re
from difflib import get_close_matches

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from fruit_ros.graphs import choose, read_graph


def describe(package: str, graph: str) -> LaunchDescription:
    nodes = read_graph(package, graph)
    arguments = {"namespace": "Goes before every node and topic name", "params_file": "A file of further parameters"}
    for node in nodes:
        arguments |= node.switches | node.arguments

    def start(context: LaunchContext) -> list[Action]:
        # An argument left empty leaves the parameter to the files.
        given = {name: text for name, text in context.launch_configurations.items() if text}
        files = [given["params_file"]] if "params_file" in given else []
        actions = [
            LogInfo(msg=f"unknown argument {name} is ignored; did you mean {guess}?")
            for name in given.keys() - arguments
            for guess in get_close_matches(name, arguments, 1, 0.8)
        ]
        for node in choose(nodes, given):
            overrides = {name: _value(name, given[name]) for name in node.arguments if name in given}
            actions.append(
                Node(
                    package=node.package,
                    executable=node.executable,
                    name=node.name,
                    namespace=given.get("namespace"),
                    parameters=[*filter(None, [node.parameters, node.values]), *files, overrides],
                    output="screen",
                    on_exit=Shutdown(),
                )
            )
        return actions

    declared = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in arguments.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _value(name: str, text: str) -> ParameterValue:
    """One word may be a number or a boolean. Anything else, such as a path with a `#`, is not read as YAML."""
    return ParameterValue(LaunchConfiguration(name), value_type=None if re.fullmatch(r"[\w.+-]+", text) else str)
