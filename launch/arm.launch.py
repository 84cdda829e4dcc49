"""Starts the nodes that config/arm.graph.yaml lists."""

from launch import LaunchDescription

from fruit_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("franka_arm", "arm")
