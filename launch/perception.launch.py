"""Starts the nodes that config/perception.graph.yaml lists."""

from launch import LaunchDescription

from fruit_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("seed_perception", "perception")
