"""A graph of nodes as a launch description."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from fruit_ros.graphs import read_graph


def describe(package: str, graph: str) -> LaunchDescription:
    nodes = read_graph(package, graph)
    arguments = {"namespace": "Goes before every node and topic name", "params_file": "A file of further parameters"}
    for node in nodes:
        arguments |= node.arguments

    def start(context: LaunchContext) -> list[Node]:
        # An argument left empty leaves the parameter to the files.
        given = {name: LaunchConfiguration(name) for name in arguments if context.launch_configurations[name]}
        files = [given["params_file"]] if "params_file" in given else []
        return [
            Node(
                package=node.package,
                executable=node.executable,
                name=node.name,
                namespace=given.get("namespace"),
                parameters=[node.parameters, *files, {name: given[name] for name in node.arguments if name in given}],
                output="screen",
                on_exit=Shutdown(),
            )
            for node in nodes
        ]

    declared = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in arguments.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
