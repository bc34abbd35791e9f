# One program for each part, from tests/<part>/**/*_test.cpp. Files named *_mpi_test.cpp make a
# second program, which CTest starts under mpirun. A part adds to its programs' set-up in
# tests/<part>/extra.cmake.
#
# Tests with `Cuda` in their names need a GPU. With nvcc, each program that has some is linked again
# as <program>-sim, and they run there. They run in the first program too if this host has a GPU.
find_package(GTest REQUIRED)
include(GoogleTest)

if(LOCKSTEP_WITH_CUDA)
  add_subdirectory(simgpu)
endif()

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

# lockstep_add_tests(<program> <prefix> <filter>)
function(lockstep_add_tests program prefix filter)
  if(NOT program MATCHES "_mpi_test")
    gtest_discover_tests(${program} TEST_PREFIX ${prefix}. TEST_FILTER ${filter}
                         DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
    return()
  endif()
  foreach(ranks 1 2 3 5)
    add_test(NAME ${prefix}.ranks_${ranks}
             COMMAND ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none
                     -np ${ranks} $<TARGET_FILE:${program}> --gtest_filter=${filter})
    # Up to three ranks have a simulated GPU each, and five share them.
    set_tests_properties(${prefix}.ranks_${ranks} PROPERTIES TIMEOUT 600 ENVIRONMENT SIMGPU_COUNT=3)
  endforeach()
endfunction()

set(programs_with_cuda_tests device_test comm_mpi_test graph_test nn_test tasks_test run_test)
foreach(part IN LISTS LOCKSTEP_PARTS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${part}/*.cpp)
  if(NOT LOCKSTEP_WITH_CUDA)
    list(FILTER sources EXCLUDE REGEX "/cuda/")
  endif()
  set(mpi_sources ${sources})
  list(FILTER sources EXCLUDE REGEX "_mpi_test\\.cpp$")
  list(FILTER mpi_sources INCLUDE REGEX "_mpi_test\\.cpp$")

  set(programs "")
  if(sources)
    lockstep_test_program(${part}_test ${part} ${sources})
    target_link_libraries(${part}_test PRIVATE GTest::gmock_main)
    list(APPEND programs ${part}_test)
  endif()
  if(mpi_sources)
    lockstep_test_program(${part}_mpi_test ${part} ${mpi_sources} support/mpi_main.cpp)
    list(APPEND programs ${part}_mpi_test)
  endif()
  include(${part}/extra.cmake OPTIONAL)

  foreach(program IN LISTS programs)
    set(filter *)
    if(LOCKSTEP_WITH_CUDA AND program IN_LIST programs_with_cuda_tests)
      lockstep_simulate(${program})
      lockstep_add_tests(${program}-sim sim.${part} *Cuda*)
      if(NOT LOCKSTEP_HOST_GPUS)
        set(filter -*Cuda*)
      endif()
    endif()
    lockstep_add_tests(${program} ${part} ${filter})
  endforeach()
endforeach()

# The tensor cores' instructions and rounding differ between GPUs, and the H100 is the default.
if(LOCKSTEP_WITH_CUDA)
  foreach(model A100 T4)
    foreach(part device run)
      add_test(NAME sim.${part}.TensorCoresOn${model} COMMAND ${part}_test-sim
               --gtest_filter=TensorCoresOnCuda.*:Products.*Cuda)
      set_tests_properties(sim.${part}.TensorCoresOn${model} PROPERTIES TIMEOUT 600
                           ENVIRONMENT SIMGPU_MODEL=${model})
    endforeach()
  endforeach()
endif()

add_subdirectory(fuzz)
