target_link_libraries(nn_test PRIVATE graph_harness)

# For tests/peers.
add_executable(ops_probe peers/probes/ops_probe.cpp)
target_include_directories(ops_probe PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ops_probe PRIVATE graph_harness lockstep::nn lockstep::io)
