"""The metric fit: pose, size and shape from outlines, depth and the networks' readings, in one view or several."""
