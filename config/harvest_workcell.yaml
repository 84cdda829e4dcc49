# What the harvesting arm is told about its surroundings, in franka_arm's workcell format. Metres, base frame.
# The gutter and its posts are left out: the planner finds them in depth.
format_version: 1
work_volume: {box: [1.9, 1.9, 1.5], centre: [0.2, 0, 0.65]}
obstacles:
  - {name: trolley, box: [0.9, 1.0, 0.05], centre: [0.05, 0, -0.025]}
  # Fruit is let go just above the obstacle of this name.
  - {name: basket, box: [0.18, 0.18, 0.08], centre: [0.28, -0.42, 0.51]}
keep_out: []
# A Franka Hand with long, slim fingers, which reach into a cluster while the palm stays outside it.
gripper:
  opening: 0.08
  finger_size: [0.01, 0.005, 0.15]  # width, thickness, length
  finger_tip: 0.216  # from the flange
