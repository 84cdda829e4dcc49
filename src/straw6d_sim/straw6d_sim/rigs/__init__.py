"""What a camera on the simulated arm looks at. The world is the robot's base frame."""
