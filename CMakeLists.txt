cmake_minimum_required(VERSION 3.22)
project(Lockstep VERSION 0.1.0 LANGUAGES C CXX)

option(LOCKSTEP_TESTS "Build the tests" ON)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Compilers)
include(Cuda)
include(Libraries)
include(Parts)

# Bottom up: a part may link only the parts before it. Each finds its own libraries.
set(LOCKSTEP_PARTS base io config device comm graph data nn tasks run tools cli)
foreach(part IN LISTS LOCKSTEP_PARTS)
  if(EXISTS "${PROJECT_SOURCE_DIR}/src/${part}/CMakeLists.txt")
    add_subdirectory(src/${part})
  endif()
endforeach()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
