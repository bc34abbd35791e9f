lockstep_part(run PUBLIC lockstep::tasks lockstep::data lockstep::comm lockstep::config lockstep::io
                  PRIVATE spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads
                          protobuf::libprotobuf)

# The program finds its recipes from its own place: by the first path if it is installed, and
# beside it in the build tree.
file(RELATIVE_PATH installed_recipes "${CMAKE_INSTALL_FULL_BINDIR}"
     "${CMAKE_INSTALL_FULL_DATADIR}/lockstep/inputs")
target_compile_definitions(lockstep_run PRIVATE LOCKSTEP_INSTALLED_RECIPES="${installed_recipes}")
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/inputs" "${PROJECT_BINARY_DIR}/inputs" SYMBOLIC)
endif()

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
add_dependencies(lockstep_run lockstep_build_identity)
target_sources(lockstep_run PRIVATE "${build_source}")
