"""Scores a detector on photos with boxes, or on scenes with poses."""

from seed_perception.evaluation.frames import evaluate_frames
from seed_perception.evaluation.photos import evaluate_photos

__all__ = ["evaluate_frames", "evaluate_photos"]
