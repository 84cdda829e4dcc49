"""The modules that speak ROS: nodes, and clients of them."""
