cmake_minimum_required(VERSION 3.20)
project(control_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(std_msgs REQUIRED)
find_package(trajectory_msgs REQUIRED)

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} msg/*.msg action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES builtin_interfaces std_msgs trajectory_msgs)
ament_package()
