# A project that uses the installed library. tests/cli/package.sh builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES CXX)

find_package(Lockstep 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE lockstep::run)

# No installed header may need one that is not installed.
get_target_property(folder lockstep::base INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB_RECURSE headers "${folder}/lockstep/*.hpp")
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
file(WRITE "${PROJECT_BINARY_DIR}/headers.cpp" ${headers})
target_sources(consumer PRIVATE "${PROJECT_BINARY_DIR}/headers.cpp")

add_subdirectory(../../examples/extension extension)
if(SIMULATED_GPU)
  add_executable(brier-sim $<TARGET_OBJECTS:brier>)
  target_link_options(brier-sim PRIVATE LINKER:--disable-new-dtags,--no-as-needed)
  target_link_libraries(brier-sim PRIVATE lockstep::cli "${SIMULATED_GPU}")
  set_target_properties(brier-sim PROPERTIES LOCKSTEP_SIMULATED ON LINKER_LANGUAGE CXX)
  add_dependencies(brier-sim brier)
endif()
