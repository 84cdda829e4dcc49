# The nodes of perception.launch.py. Each argument sets the parameter of its name.
- package: seed_perception
  executable: perception_node
  name: perception
  parameters: perception.yaml
  arguments:
    model: A model folder, in place of the shipped one
    min_score: The least score that is published
    provider: auto, cpu or cuda
    fixed_frame: The TF frame that tracks are in
- package: pear_capture
  executable: orbbec_node
  name: orbbec
  switches:
    camera: orbbec starts a Femto Bolt; external, the default, uses a camera that already runs
  when:
    camera: orbbec
  arguments:
    serial: Chooses among several Orbbec cameras
    depth_mode: wide, wide_full, narrow or narrow_binned
- package: pear_capture
  executable: mount_node
  name: mount
  when:
    calibration: .+
    camera: "|orbbec|external"
  arguments:
    calibration: A file from pear-capture calibrate, to put on TF
    camera: orbbec starts a Femto Bolt; external, the default, uses a camera that already runs
    flange_frame: The arm's last frame, in place of flange
- package: fruit_ros
  executable: viewer_node
  name: viewer
  switches:
    viewer: true serves a live 3D view to the browser
  when:
    viewer: "true"
  arguments:
    viewer_host: The address that the view is served on, in place of loopback
    viewer_port: The view's port, in place of 8080
