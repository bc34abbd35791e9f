target_compile_definitions(run_test PRIVATE LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(run_test PRIVATE graph_harness)
if(LOCKSTEP_WITH_CUDA AND CUDNN_VERSION VERSION_GREATER_EQUAL 9.8)
  lockstep_test_program(cudnn_test run cudnn/deviceless_test.cpp)
  target_link_libraries(cudnn_test PRIVATE lockstep::cudnn GTest::gmock_main)
  target_compile_definitions(cudnn_test PRIVATE LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  lockstep_add_tests(cudnn_test cudnn *)
endif()

# For tests/peers/test_export.py.
add_executable(prediction_probe peers/probes/prediction_probe.cpp)
target_link_libraries(prediction_probe PRIVATE lockstep::run)
