cmake_minimum_required(VERSION 3.20)
project(fruit_core NONE)

find_package(ament_cmake REQUIRED)
ament_python_install_package(${PROJECT_NAME})

# Our programs start with `env python3`. So that this is the virtual environment that they were built in, even where
# it was not activated, the workspace's setup script puts it first on PATH.
if(DEFINED ENV{VIRTUAL_ENV})
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/venv.dsv "prepend-non-duplicate;PATH;$ENV{VIRTUAL_ENV}/bin\n")
  ament_environment_hooks(${CMAKE_CURRENT_BINARY_DIR}/venv.dsv)
endif()
ament_package()
