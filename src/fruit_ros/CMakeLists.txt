cmake_minimum_required(VERSION 3.20)
project(fruit_ros NONE)

find_package(ament_cmake REQUIRED)
ament_python_install_package(${PROJECT_NAME})

file(GLOB scripts scripts/*)
install(PROGRAMS ${scripts} DESTINATION bin)
install(PROGRAMS ${scripts} DESTINATION lib/${PROJECT_NAME})
ament_package()
