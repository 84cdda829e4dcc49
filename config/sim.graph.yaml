# The nodes of sim.launch.py. Each argument sets the parameter of its name.
- package: straw6d_sim
  executable: camera_node
  name: sim_camera
  parameters: sim.yaml
  arguments:
    gui: true opens the Gazebo window
    seed: Chooses the scene
    scene: plants, object, board or row
    category: The fruit of scene:=object
    layout: bed, table-top or loose
    sweep: true moves the camera along the row
    carried: true when an arm publishes camera/pose and the camera's TF
