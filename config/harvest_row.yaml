# Where to harvest: boxes along the base frame's axes, by their lowest and highest corners, in metres.
format_version: 1
# Fruit hangs roughly here. It is scanned from the robot's side.
region: [[0.62, -0.30, 0.68], [0.74, 0.30, 0.84]]
# You vouch that this holds nothing but the robot and the workcell's obstacles. All else is blocked until it is seen.
aisle: [[-0.75, -0.95, -0.1], [0.50, 0.95, 1.4]]
