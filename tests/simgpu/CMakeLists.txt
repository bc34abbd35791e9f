# The simulated GPU: a library that takes the place of the CUDA runtime, cuDNN, cuBLASLt and NCCL.
# See README.md. Nothing here is installed.

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" core/*.cpp ptx/*.cpp)
lockstep_group_sources(sources cpp)
# The four libraries' stand-ins have the same private names, so they are compiled apart.
file(GLOB entry_points CONFIGURE_DEPENDS api/*.cpp)
add_library(simgpu SHARED ${sources} ${entry_points})
target_include_directories(simgpu PRIVATE .. "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src/include")
target_include_directories(simgpu SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR}
                                                ${NCCL_INCLUDE_DIR})
# Registers are read as several types, and signed sums wrap.
target_compile_options(simgpu PRIVATE -O2 -fno-strict-aliasing -fwrapv -fno-semantic-interposition
                                      -fvisibility-inlines-hidden -Wno-deprecated-declarations)
target_link_options(simgpu PRIVATE LINKER:--no-undefined,-Bsymbolic)
target_link_libraries(simgpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS} rt)
if(LOCKSTEP_UNITY)
  target_precompile_headers(simgpu PRIVATE <algorithm> <deque> <functional> <map> <memory> <mutex>
                            <random> <set> <span> <sstream> <thread> <immintrin.h>)
endif()
# Lockstep opens cuBLASLt by its name. An RPATH, unlike a RUNPATH, finds this one before a real one
# in LD_LIBRARY_PATH.
file(CREATE_LINK libsimgpu.so "${CMAKE_CURRENT_BINARY_DIR}/libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}"
     SYMBOLIC)
target_link_options(simgpu INTERFACE LINKER:--disable-new-dtags)
# It is linked ahead of the static libraries that call it.
target_link_options(simgpu INTERFACE LINKER:--no-as-needed)

# Links <program>'s own objects again, against the simulator, as <program>-sim.
function(lockstep_simulate program)
  add_executable(${program}-sim $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  target_link_libraries(${program}-sim PRIVATE ${libraries} simgpu)
  set_target_properties(${program}-sim PROPERTIES LOCKSTEP_SIMULATED ON LINKER_LANGUAGE CXX)
  add_dependencies(${program}-sim ${program})
endfunction()

lockstep_simulate(lockstep)
set_target_properties(lockstep-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# simgpu_program(<name> <architecture>...) builds self_tests/<name>.cu as PTX.
function(simgpu_program name)
  add_executable(simgpu_${name} self_tests/${name}.cu)
  target_link_libraries(simgpu_${name} PRIVATE simgpu)
  list(TRANSFORM ARGN APPEND -virtual)
  set_target_properties(simgpu_${name} PROPERTIES CUDA_ARCHITECTURES "${ARGN}")
endfunction()

# simgpu_test(<name> <program> [<variable>=<value>]...)
function(simgpu_test name program)
  add_test(NAME simgpu.${name} COMMAND simgpu_${program})
  set_tests_properties(simgpu.${name} PROPERTIES ENVIRONMENT "${ARGN}")
endfunction()

simgpu_program(planted 90)
add_test(NAME simgpu.planted COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/self_tests/planted.sh"
                                     $<TARGET_FILE:simgpu_planted>)

simgpu_program(instructions 80)
simgpu_test(instructions instructions)

simgpu_program(rounding 75 80)
simgpu_program(launches 75 90)
foreach(model T4 A100 H100)
  simgpu_test(rounding.${model} rounding SIMGPU_MODEL=${model})
  simgpu_test(launches.${model} launches SIMGPU_MODEL=${model})
endforeach()
simgpu_test(wrong_mma rounding SIMGPU_FAULT=wrong-mma)
set_tests_properties(simgpu.wrong_mma PROPERTIES PASS_REGULAR_EXPRESSION
                     "24 bits are kept, sum 0: 0x1p\\+1, not 0x1.000002p\\+0")

simgpu_program(counts 80)
simgpu_test(counts counts SIMGPU_COUNTS=counts.tsv)
simgpu_test(counts.dry counts SIMGPU_COUNTS=dry.tsv SIMGPU_DRY=1)
add_test(NAME simgpu.counts.sums COMMAND simgpu_counts sums)
set_tests_properties(simgpu.counts PROPERTIES FIXTURES_SETUP counts)
set_tests_properties(simgpu.counts.sums PROPERTIES FIXTURES_REQUIRED counts
                                                   ENVIRONMENT SIMGPU_COUNTS=counts.tsv)

find_path(CUTLASS_INCLUDE_DIR cutlass/gemm/device/gemm.h HINTS ENV CUTLASS_ROOT PATH_SUFFIXES include)
if(CUTLASS_INCLUDE_DIR)
  simgpu_program(cutlass_gemm 80)
  target_include_directories(simgpu_cutlass_gemm SYSTEM PRIVATE "${CUTLASS_INCLUDE_DIR}")
  foreach(model A100 H100)
    simgpu_test(cutlass_gemm.${model} cutlass_gemm SIMGPU_MODEL=${model} SIMGPU_COUNTS=cutlass_${model}.tsv)
  endforeach()
else()
  add_test(NAME simgpu.cutlass_gemm COMMAND "${CMAKE_COMMAND}" -E echo
           "Skipped: CUTLASS's headers were not found. Run tests/run.sh, or set CUTLASS_ROOT.")
  set_tests_properties(simgpu.cutlass_gemm PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()
