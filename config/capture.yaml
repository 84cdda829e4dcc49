# The simulated rig's camera: like a Femto Bolt in wide mode, carried by the arm, over one fruit on a table.
/**:
  ros__parameters:
    scene: object
    carried: true
    world_frame: base
    width: 1280
    height: 720
    field_of_view: 80.0
    depth_mode: wide
