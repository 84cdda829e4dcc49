cmake_minimum_required(VERSION 3.20)
project(seed_perception NONE)

find_package(ament_cmake REQUIRED)
ament_python_install_package(${PROJECT_NAME})

file(GLOB scripts scripts/*)
install(PROGRAMS ${scripts} DESTINATION bin)
install(PROGRAMS ${scripts} DESTINATION lib/${PROJECT_NAME})
install(FILES ../../launch/perception.launch.py DESTINATION share/${PROJECT_NAME}/launch)
file(GLOB config ../../config/perception*)
install(FILES ${config} DESTINATION share/${PROJECT_NAME}/config)
ament_package()
