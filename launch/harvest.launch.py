"""Starts the nodes that config/harvest.graph.yaml lists."""

from launch import LaunchDescription

from fruit_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("harvest_planner", "harvest")
