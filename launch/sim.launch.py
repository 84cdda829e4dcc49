"""Starts the nodes that config/sim.graph.yaml lists."""

from launch import LaunchDescription

from fruit_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("straw6d_sim", "sim")
