<?xml version="1.0"?>
<package format="3">
  <name>franka_arm</name>
  <version>0.3.0</version>
  <description>A Franka arm as a node: kinematics, planning around a workcell, the franky driver and its simulator.</description>
  <maintainer email="fruitpose@example.org">The fruitpose project</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <exec_depend>action_msgs</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>control_msgs</exec_depend>
  <exec_depend>fruit_core</exec_depend>
  <exec_depend>fruit_interfaces</exec_depend>
  <exec_depend>fruit_ros</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>moveit_msgs</exec_depend>
  <exec_depend>moveit_planners_ompl</exec_depend>
  <exec_depend>moveit_py</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>shape_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <!-- The rest comes from pip, with pyproject.toml's extras: arm. -->

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
