"""Scores a simulated harvest from the truth and the arm's executed path. It hears nothing from the planner."""

from harvest_planner.judge.verdict import Judge

__all__ = ["Judge"]
