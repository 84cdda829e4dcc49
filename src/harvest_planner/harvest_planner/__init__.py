"""Picks the fruit that perception tracks: target choice, grasps, the pick sequence and simulated trials."""
