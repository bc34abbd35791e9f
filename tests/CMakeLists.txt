# One program for each part, from tests/<part>/**/*_test.cpp. Files named *_mpi_test.cpp make a
# second program, which CTest starts under mpirun. A part adds to its programs' set-up in
# tests/<part>/extra.cmake.
find_package(GTest REQUIRED)
include(GoogleTest)

# Tests are not optimised, which compiles them three times as fast.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0>")
lockstep_precompile(test_headers gmock/gmock.h)
target_link_libraries(test_headers PRIVATE GTest::gmock)

function(lockstep_test_program name part)
  set(sources ${ARGN})
  lockstep_group_sources(sources cpp)
  add_executable(${name} ${sources})
  lockstep_use_precompiled(${name} test_headers)
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name} PRIVATE lockstep::${part} GTest::gmock)
endfunction()

foreach(part IN LISTS LOCKSTEP_PARTS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${part}/*.cpp)
  set(mpi_sources ${sources})
  list(FILTER sources EXCLUDE REGEX "_mpi_test\\.cpp$")
  list(FILTER mpi_sources INCLUDE REGEX "_mpi_test\\.cpp$")

  if(sources)
    lockstep_test_program(${part}_test ${part} ${sources})
    target_link_libraries(${part}_test PRIVATE GTest::gmock_main)
    gtest_discover_tests(${part}_test TEST_PREFIX ${part}. DISCOVERY_MODE PRE_TEST
                         DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
  endif()
  if(mpi_sources)
    lockstep_test_program(${part}_mpi_test ${part} ${mpi_sources} support/mpi_main.cpp)
    foreach(ranks 1 2 3 5)
      add_test(NAME ${part}.ranks_${ranks}
               COMMAND ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none
                       -np ${ranks} $<TARGET_FILE:${part}_mpi_test>)
      set_tests_properties(${part}.ranks_${ranks} PROPERTIES TIMEOUT 600)
    endforeach()
  endif()
  include(${part}/extra.cmake OPTIONAL)
endforeach()

add_subdirectory(fuzz)
