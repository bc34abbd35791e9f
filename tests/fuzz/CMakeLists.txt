# The fuzz targets are ordinary functions, so every build compiles them and runs their seeds.
find_package(ZLIB REQUIRED)

add_library(fuzz_targets STATIC target.cpp binary_targets.cpp config_targets.cpp dataset_targets.cpp)
target_include_directories(fuzz_targets PUBLIC .. "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(fuzz_targets PUBLIC lockstep::run PRIVATE TIFF::TIFF WebP ZLIB::ZLIB)
target_compile_definitions(fuzz_targets PRIVATE LOCKSTEP_FUZZ_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

add_executable(fuzz_test targets_test.cpp)
target_link_libraries(fuzz_test PRIVATE fuzz_targets GTest::gmock_main)
# As one test: most of its cases take less time than a process takes to start.
add_test(NAME fuzz.seeds COMMAND fuzz_test --gtest_brief=1)
set_tests_properties(fuzz.seeds PROPERTIES TIMEOUT 600)

if(LOCKSTEP_FUZZ)
  add_executable(fuzzer fuzzer.cpp)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT fuzzer.cpp)
endif()
target_link_libraries(fuzzer PRIVATE fuzz_targets)
