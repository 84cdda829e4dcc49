# The nodes of capture.launch.py and `pear-capture record`. Each argument sets the parameter of its name.
- package: franka_arm
  executable: arm_node
  name: arm
  values:
    hand: false
  arguments:
    robot_ip: &robot_ip The real robot's address. Left empty, the rig is simulated
    workcell: &workcell A workcell file, in place of the default
    calibration: &calibration A file from pear-capture calibrate, which a real arm needs
    planner: roboplan or moveit
    driver: franky, or trajectory for an arm that runs under ros2_control
    trajectory_action: The FollowJointTrajectory action of that arm
    joint_prefix: What comes before joint1 to joint7 in that arm's names
    dynamics: The share of the joints' limits that a real arm may use, in place of 0.1
    tool_speed: The most m/s at a real arm's tool, in place of 0.25
    sim_dynamics: As dynamics for the simulated arm, in place of 1
    sim_tool_speed: As tool_speed for the simulated arm, in place of 1.7
    realtime: false drives a real arm without a real-time kernel
- package: franka_arm
  executable: arm_simulator
  name: arm_simulator
  when:
    robot_ip: ""
  values:
    camera_rate: 0.0
  arguments:
    workcell: *workcell
    pose_noise: false puts the simulated camera exactly where kinematics says
    pace: The most simulated seconds in a wall second; 1 is real time
- package: straw6d_sim
  executable: camera_node
  name: sim_camera
  parameters: capture.yaml
  when:
    robot_ip: ""
  arguments:
    category: &category What the object is. The simulated rig lays an apple unless told
    seed: &seed Chooses the simulated scene
    centre: &centre Where the object lies, as x,y,z in the base frame, in place of 0.8,0,0
    width: &width Pixels of the colour image
    height: &height Pixels of the colour image
    field_of_view: Degrees across the simulated image, in place of 80
    gui: true opens the Gazebo window
- package: pear_capture
  executable: orbbec_node
  name: orbbec
  switches:
    camera: &camera With robot_ip, orbbec (the default) starts a Femto Bolt, and external uses a driver that already runs
  when:
    robot_ip: .+
    camera: "|orbbec"
  arguments:
    serial: Chooses among several Orbbec cameras
    depth_mode: wide, wide_full, narrow or narrow_binned
    width: *width
    height: *height
- package: pear_capture
  executable: mount_node
  name: mount
  when:
    camera: "|orbbec|external"
  arguments:
    robot_ip: *robot_ip
    workcell: *workcell
    calibration: *calibration
- package: pear_capture
  executable: recorder_node
  name: recorder
  arguments:
    output: The recording's folder, new or to resume, in place of recording-DATE-TIME
    robot_ip: *robot_ip
    camera: *camera
    workcell: *workcell
    calibration: *calibration
    plan: A file from pear-capture plan --json, in place of the default plan
    views: How many in each pass, in place of 90
    centre: *centre
    category: *category
    seed: *seed
    attended: true makes the simulated rig wait for pear-capture confirm, as a real one does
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
