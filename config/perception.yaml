# docs/ros.md lists every parameter. The wildcard keeps these in force under any node name and namespace.
/**:
  ros__parameters:
    provider: auto
    use_depth: true
    fixed_frame: world
