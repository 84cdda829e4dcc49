cmake_minimum_required(VERSION 3.20)
project(straw6d_sim NONE)

find_package(ament_cmake REQUIRED)
ament_python_install_package(${PROJECT_NAME})

file(GLOB scripts scripts/*)
install(PROGRAMS ${scripts} DESTINATION bin)
install(PROGRAMS ${scripts} DESTINATION lib/${PROJECT_NAME})
install(FILES ../../launch/sim.launch.py DESTINATION share/${PROJECT_NAME}/launch)
install(FILES ../../config/sim.graph.yaml ../../config/sim.yaml DESTINATION share/${PROJECT_NAME}/config)
ament_package()
