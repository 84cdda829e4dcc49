# docs/ros.md lists every parameter. The wildcard keeps these in force under any node name and namespace.
/**:
  ros__parameters:
    layout: table-top
    rate: 10.0
