<?xml version="1.0"?>
<package format="3">
  <name>straw6d_sim</name>
  <version>0.3.0</version>
  <description>Procedural scenes of strawberry plants and other produce: a data set generator and a simulated camera.</description>
  <maintainer email="fruitpose@example.org">The fruitpose project</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>fruit_core</exec_depend>
  <exec_depend>fruit_ros</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>gz_msgs_vendor</exec_depend>
  <exec_depend>gz_sim_vendor</exec_depend>
  <exec_depend>gz_transport_vendor</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-trimesh-pip</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <!-- The rest comes from pip, with pyproject.toml's extras: render, cluster and gemini. -->

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
