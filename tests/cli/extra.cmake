add_dependencies(cli_test lockstep)
target_compile_definitions(
  cli_test PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep>" LOCKSTEP_MPIRUN="${MPIEXEC_EXECUTABLE}"
                   LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
target_link_libraries(cli_test PRIVATE nlohmann_json::nlohmann_json JPEG::JPEG util)
file(ARCHIVE_EXTRACT INPUT "${CMAKE_CURRENT_SOURCE_DIR}/samples/format-1/runs.tar.xz"
     DESTINATION "${PROJECT_BINARY_DIR}/tests/format-1")

add_library(signal_at_text MODULE support/signal_at_text.cpp)
target_link_libraries(signal_at_text PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(cli_test signal_at_text)
target_compile_definitions(cli_test PRIVATE LOCKSTEP_SIGNAL_AT_TEXT="$<TARGET_FILE:signal_at_text>")

add_library(note_decodes MODULE support/note_decodes.cpp)
target_link_libraries(note_decodes PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(cli_test note_decodes)
target_compile_definitions(cli_test PRIVATE LOCKSTEP_NOTE_DECODES="$<TARGET_FILE:note_decodes>")

add_library(no_flock MODULE support/no_flock.cpp)
add_test(NAME cli.file_systems
         COMMAND "${CMAKE_CURRENT_LIST_DIR}/file_systems.sh" $<TARGET_FILE:lockstep> ${MPIEXEC_EXECUTABLE}
                 $<TARGET_FILE:no_flock>)
set_tests_properties(cli.file_systems PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)

# Never built here. It puts the outside projects' sources before clang-tidy.
file(GLOB outside_sources consumer/*.cpp "${PROJECT_SOURCE_DIR}/examples/extension/*.cpp")
add_library(outside_sources OBJECT EXCLUDE_FROM_ALL ${outside_sources})
target_link_libraries(outside_sources PRIVATE lockstep::cli)

get_directory_property(link_options LINK_OPTIONS)
list(JOIN link_options " " link_options)
list(JOIN CMAKE_PREFIX_PATH "\;" prefixes)
if(LOCKSTEP_WITH_CUDA)
  set(simulated_gpu $<TARGET_FILE:simgpu>)
endif()
add_test(NAME cli.package
         COMMAND "${CMAKE_CURRENT_LIST_DIR}/package.sh" ${CMAKE_COMMAND} "${PROJECT_BINARY_DIR}"
                 ${MPIEXEC_EXECUTABLE} "-DSIMULATED_GPU=${simulated_gpu}"
                 -G "${CMAKE_GENERATOR}" "-DCMAKE_PREFIX_PATH=${prefixes}"
                 "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
                 "-DCMAKE_EXE_LINKER_FLAGS=${CMAKE_EXE_LINKER_FLAGS} ${link_options}")
# Its cost starts it early, so that it does not run last and alone.
set_tests_properties(cli.package PROPERTIES TIMEOUT 600 COST 30)

if(LOCKSTEP_WITH_CUDA)
  add_dependencies(cli_test lockstep-sim)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  target_compile_definitions(cli_test PRIVATE LOCKSTEP_SIMULATED_PROGRAM="$<TARGET_FILE:lockstep-sim>"
                                              LOCKSTEP_ARCHITECTURES="${architectures}")
endif()
