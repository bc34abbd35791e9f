target_link_libraries(tasks_test PRIVATE graph_harness)

# For tests/peers and tests/acceptance.
foreach(name step darknet reid detection text tokens assignment)
  add_executable(${name}_probe peers/probes/${name}_probe.cpp)
  target_include_directories(${name}_probe PRIVATE . "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name}_probe PRIVATE lockstep::tasks)
endforeach()
