lockstep_part(store PUBLIC lockstep::io)

set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
if(LOCKSTEP_WITH_CUDA)
  string(APPEND compiler ", nvcc ${CMAKE_CUDA_COMPILER_VERSION}")
endif()
set(build_source "${CMAKE_CURRENT_BINARY_DIR}/build.cpp")
add_custom_target(
  lockstep_build_identity
  COMMAND ${CMAKE_COMMAND} "-DROOT=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${build_source}"
          "-DVERSION=${PROJECT_VERSION}" "-DCOMPILER=${compiler}"
          "-DFLAGS=$<CONFIG> ${LOCKSTEP_CPU_ARCH} ${CMAKE_CXX_FLAGS} ${CMAKE_CUDA_FLAGS}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/WriteBuild.cmake"
  BYPRODUCTS "${build_source}"
  COMMENT "Identifying the build"
  VERBATIM)
add_dependencies(lockstep_store lockstep_build_identity)
target_sources(lockstep_store PRIVATE "${build_source}")
