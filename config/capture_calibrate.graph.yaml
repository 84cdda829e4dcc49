# The nodes that pear-capture calibrate and doctor start. Each argument sets the parameter of its name.
- package: franka_arm
  executable: arm_node
  name: arm
  when:
    arm: real|simulated
  values:
    hand: false
  arguments:
    robot_ip: The real robot's address
    workcell: A workcell file
    realtime: false drives a real arm without a real-time kernel
- package: franka_arm
  executable: arm_simulator
  name: arm_simulator
  when:
    arm: simulated
  values:
    camera_rate: 0
  arguments:
    workcell: A workcell file
    mount: The planted mount
    start_joints: Where a person would have guided the arm
    pose_noise: false puts the camera just where kinematics says
- package: straw6d_sim
  executable: camera_node
  name: sim_camera
  when:
    arm: simulated
  values:
    scene: board
    carried: true
    world_frame: base
    width: 1280
    height: 720
    field_of_view: 80.0
  arguments:
    centre: Of the board
    width: Pixels
    height: Pixels
- package: pear_capture
  executable: orbbec_node
  name: orbbec
  when:
    camera: orbbec
  arguments:
    serial: Chooses among several Orbbec cameras
    width: Pixels
    height: Pixels
- package: pear_capture
  executable: mount_node
  name: mount
  when:
    calibration: .+
  arguments:
    calibration: The file to put on TF
