add_dependencies(cli_test lockstep)
target_compile_definitions(
  cli_test PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep>" LOCKSTEP_MPIRUN="${MPIEXEC_EXECUTABLE}"
                   LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
find_package(nlohmann_json REQUIRED)
target_link_libraries(cli_test PRIVATE nlohmann_json::nlohmann_json util)
