cmake_minimum_required(VERSION 3.22)
project(Lockstep VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Trains vision models to the same bits on any number of ranks")

option(LOCKSTEP_TESTS "Build the tests" ON)
option(LOCKSTEP_PYTHON "Build the Python package, as pip does" OFF)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(Compilers)
include(Cuda)
include(Clipper)
macro(lockstep_find)
  find_package(${ARGN})
endmacro()
include(Libraries)
include(Unity)
include(Parts)

# Bottom up: a part may link only the parts before it.
set(LOCKSTEP_PARTS base io config device comm graph data nn tasks importers store report run tools cli)
foreach(part IN LISTS LOCKSTEP_PARTS)
  add_subdirectory(src/${part})
endforeach()
include(Install)

if(LOCKSTEP_PYTHON)
  add_subdirectory(python)
endif()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
