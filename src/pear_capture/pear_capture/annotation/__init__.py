"""Pose labels from posed images, with no clicking."""
