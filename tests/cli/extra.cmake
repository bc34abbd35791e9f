add_dependencies(cli_test lockstep)
target_compile_definitions(
  cli_test PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep>" LOCKSTEP_MPIRUN="${MPIEXEC_EXECUTABLE}"
                   LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
find_package(nlohmann_json REQUIRED)
target_link_libraries(cli_test PRIVATE nlohmann_json::nlohmann_json util)

add_library(no_flock MODULE support/no_flock.cpp)
add_test(NAME cli.file_systems
         COMMAND "${CMAKE_CURRENT_LIST_DIR}/file_systems.sh" $<TARGET_FILE:lockstep> ${MPIEXEC_EXECUTABLE}
                 $<TARGET_FILE:no_flock>)
set_tests_properties(cli.file_systems PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
