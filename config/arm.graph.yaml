# The nodes of arm.launch.py. Each argument sets the parameter of its name.
- package: franka_arm
  executable: arm_node
  name: arm
  arguments:
    robot_ip: The real robot's address. Left empty, the arm is simulated
    workcell: A workcell file, in place of the capture rig's default
    calibration: A hand-eye calibration, whose mount replaces the workcell's
    planner: roboplan or moveit
    driver: franky, or trajectory for an arm that runs under ros2_control
    trajectory_action: The FollowJointTrajectory action of that arm
    joint_prefix: What comes before joint1 to joint7 in that arm's names
    dynamics: The share of the joints' limits that a real arm may use, in place of 0.1
    tool_speed: The most m/s at a real arm's tool, in place of 0.25
    hand: false if there is no Franka Hand to drive
    realtime: false drives a real arm without a real-time kernel
- package: franka_arm
  executable: arm_simulator
  name: arm_simulator
  when:
    robot_ip: ""
  arguments:
    workcell: A workcell file, in place of the capture rig's default
    camera_rate: Camera poses a second while the simulated arm rests
    pace: The most simulated seconds in a wall second; 1 is real time
