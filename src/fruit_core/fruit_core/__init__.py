"""Geometry, cameras, shapes, data sets and metrics, with no ROS and no torch."""
