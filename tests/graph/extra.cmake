add_library(graph_harness STATIC support/harness.cpp support/thread_ranks.cpp)
target_include_directories(graph_harness PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(graph_harness PUBLIC lockstep::graph GTest::gmock)
target_link_libraries(graph_test PRIVATE graph_harness)
