# The simulated camera as the simulated arm carries it: like a Femto Bolt with depth in wide mode.
/**:
  ros__parameters:
    carried: true
    world_frame: base
    width: 1280
    height: 720
    field_of_view: 80.0
    depth_mode: wide
