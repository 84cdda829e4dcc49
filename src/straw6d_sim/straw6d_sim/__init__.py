"""Procedural strawberry scenes, rendered by Gazebo."""
