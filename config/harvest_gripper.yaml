# How the gripper picks. Its shape is under `gripper` in harvest_workcell.yaml, where the arm reads it too.
# The tool frame lies midway between the pads: +z is the approach, and the fingers close along y.
format_version: 1
pad_length: 0.02
# Where a held fruit's stem may point: to either side, or straight ahead for a grasp from below.
fruit_axes: [[1, 0, 0], [-1, 0, 0], [0, 0, 1]]
squeeze: 0.0035  # it closes to the mesh's width less this
force: 5.0  # newtons, at most
speed: 0.1
detach: twist
twist: 0.61  # radians about the approach, made while pulling
pull: 0.04
