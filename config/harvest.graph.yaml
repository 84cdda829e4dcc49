# The nodes of harvest.launch.py and `harvest-planner trial`. Each argument sets the parameter of its name.
- package: franka_arm
  executable: arm_node
  name: arm
  files: &workcell_file
    workcell: harvest_workcell.yaml
  arguments:
    robot_ip: &robot_ip The real robot's address. Left empty, the arm and the row are simulated
    workcell: &workcell A workcell file, in place of harvest_workcell.yaml
    calibration: &calibration A file from pear-capture calibrate, which a real arm needs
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
  when: &simulated
    robot_ip: ""
  files: *workcell_file
  values:
    camera_rate: 0.0
    start_joints: 0 -1.3 0 -2.6 0 2.9 0.785  # in the aisle, facing the row
  arguments:
    workcell: *workcell
    pace: The most simulated seconds in a wall second; 1 is real time
- package: straw6d_sim
  executable: camera_node
  name: sim_camera
  when: *simulated
  values: {scene: row, carried: true, world_frame: base, width: 1280, height: 720, field_of_view: 80.0, depth_mode: wide}
  arguments:
    seed: Chooses the simulated row
    truth_folder: Where the simulated row's truth is written, for the judge
    depth_lost: The share of simulated depth that sunlight blinds
    gui: true opens the Gazebo window
- package: harvest_planner
  executable: judge_node
  name: judge
  when: *simulated
  arguments:
    workcell: *workcell
    gripper: &gripper How the gripper picks, in place of harvest_gripper.yaml
- package: pear_capture
  executable: orbbec_node
  name: orbbec
  switches:
    camera: With robot_ip, orbbec (the default) starts a Femto Bolt, and external uses a driver that already runs
  when:
    robot_ip: .+
    camera: "|orbbec"
  arguments:
    serial: Chooses among several Orbbec cameras
- package: pear_capture
  executable: mount_node
  name: mount
  when:
    camera: "|orbbec|external"
  files: *workcell_file
  arguments:
    robot_ip: *robot_ip
    workcell: *workcell
    calibration: *calibration
- package: seed_perception
  executable: perception_node
  name: perception
  values: {fixed_frame: base, categories: strawberry, tentative_tracks: true, mesh_rate: 5.0}
  arguments:
    model: A model folder, in place of the shipped one
    categories: What to pick, separated by commas, in place of strawberry
    calibration_error: The standard deviation of the hand-eye calibration in metres, in place of 0.0005
    use_depth: &use_depth false harvests from RGB views alone, in the simulator
- package: harvest_planner
  executable: planner_node
  name: planner
  arguments:
    robot_ip: *robot_ip
    gripper: *gripper
    gripper_action: Another server of fruit_interfaces/Grip, in place of the arm's own
    row: Where fruit hangs and what is free, in place of harvest_row.yaml
    autostart: false waits for a goal on the harvest action
    plan_only: true plans from where the arm is, and moves nothing
    ripe_from: The ripeness from which fruit is wanted, in place of 0.8
    use_pose: false takes each fruit to be upright and of a typical size
    use_depth: *use_depth
- package: fruit_ros
  executable: viewer_node
  name: viewer
  switches:
    viewer: true serves a live 3D view to the browser
  when:
    viewer: "true"
  values:
    fixed_frame: base
  arguments:
    viewer_host: The address that the view is served on, in place of loopback
    viewer_port: The view's port, in place of 8080
