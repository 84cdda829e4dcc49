# The same fingers with a blade above them, which cuts the stem as they close. See harvest_gripper.yaml.
format_version: 1
pad_length: 0.02
fruit_axes: [[1, 0, 0]]
squeeze: 0.0035
force: 5.0
speed: 0.1
detach: cut
blade: [0.025, 0, 0]  # its centre in the tool frame
blade_reach: 0.012  # it cuts a stem that passes this near
