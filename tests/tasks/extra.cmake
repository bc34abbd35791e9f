target_link_libraries(tasks_test PRIVATE graph_harness)

# For tests/peers/test_training.py.
add_executable(step_probe peers/probes/step_probe.cpp)
target_link_libraries(step_probe PRIVATE lockstep::tasks)
target_compile_options(step_probe PRIVATE -O0)
