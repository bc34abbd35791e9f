target_link_libraries(tasks_test PRIVATE graph_harness)

# For tests/peers/test_training.py.
add_executable(step_probe peers/probes/step_probe.cpp)
target_link_libraries(step_probe PRIVATE lockstep::tasks)
target_compile_options(step_probe PRIVATE -O0)

# For tests/peers/test_darknet.py and tests/acceptance/darknet_files.py.
add_executable(darknet_probe peers/probes/darknet_probe.cpp)
target_include_directories(darknet_probe PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(darknet_probe PRIVATE lockstep::tasks)
target_compile_options(darknet_probe PRIVATE -O0)

# For tests/peers/test_reid_augmentation.py and test_reid_ranking.py.
add_executable(reid_probe peers/probes/reid_probe.cpp)
target_include_directories(reid_probe PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(reid_probe PRIVATE lockstep::tasks)
target_compile_options(reid_probe PRIVATE -O0)

# For tests/peers/detection_scores.py.
add_executable(detection_probe peers/probes/detection_probe.cpp)
target_include_directories(detection_probe PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(detection_probe PRIVATE lockstep::tasks)
target_compile_options(detection_probe PRIVATE -O0)

# For tests/peers/test_text.py.
add_executable(text_probe peers/probes/text_probe.cpp)
target_include_directories(text_probe PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(text_probe PRIVATE lockstep::tasks)
target_compile_options(text_probe PRIVATE -O0)
