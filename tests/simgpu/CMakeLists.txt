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

set(self_tests planted instructions)
find_path(CUTLASS_INCLUDE_DIR cutlass/gemm/device/gemm.h)
if(CUTLASS_INCLUDE_DIR)
  list(APPEND self_tests cutlass_gemm)
endif()
foreach(name IN LISTS self_tests)
  add_executable(simgpu_${name} self_tests/${name}.cu)
  target_link_libraries(simgpu_${name} PRIVATE simgpu)
  set_target_properties(simgpu_${name} PROPERTIES CUDA_ARCHITECTURES 80-virtual)
endforeach()
add_test(NAME simgpu.planted COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/self_tests/planted.sh"
                                     $<TARGET_FILE:simgpu_planted>)
add_test(NAME simgpu.instructions COMMAND simgpu_instructions)
if(CUTLASS_INCLUDE_DIR)
  target_include_directories(simgpu_cutlass_gemm SYSTEM PRIVATE "${CUTLASS_INCLUDE_DIR}")
  add_test(NAME simgpu.cutlass_gemm COMMAND simgpu_cutlass_gemm)
endif()
