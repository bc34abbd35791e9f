# The parts go into Python's module as well as into the program. Nothing replaces their functions at
# run time, so the compiler may inline them as it would in a program.
function(lockstep_make_position_independent target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>
                         $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-semantic-interposition>)
endfunction()

lockstep_precompile(lockstep_headers)
lockstep_make_position_independent(lockstep_headers)

# lockstep_part(<name> [PUBLIC <library>...] [PRIVATE <library>...])
#
# Makes lockstep::<name> from every source below the current folder. Files under a `cuda` folder
# are built only with CUDA, and those under `no_cuda` only without it. Files under an `ops` or
# `kernels` folder instantiate kernels, so with CUDA they are compiled by nvcc, for both back ends.
function(lockstep_part name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
  list(FILTER sources EXCLUDE REGEX "^main\\.cpp$")
  set(kernel_sources "")
  if(LOCKSTEP_WITH_CUDA)
    list(FILTER sources EXCLUDE REGEX "(^|/)no_cuda/")
    set(kernel_sources ${sources})
    list(FILTER kernel_sources INCLUDE REGEX "(^|/)(ops|kernels)/")
    list(FILTER sources EXCLUDE REGEX "(^|/)(ops|kernels)/")
    lockstep_group_sources(kernel_sources cu)
    set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CUDA)
  else()
    list(FILTER sources EXCLUDE REGEX "(^|/)cuda/")
  endif()
  lockstep_group_sources(sources cpp)

  add_library(lockstep_${name} STATIC ${sources} ${kernel_sources})
  lockstep_make_position_independent(lockstep_${name})
  lockstep_use_precompiled(lockstep_${name} lockstep_headers)
  add_library(lockstep::${name} ALIAS lockstep_${name})
  target_include_directories(lockstep_${name}
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/src/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(lockstep_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  set_target_properties(lockstep_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS lockstep_${name} EXPORT Lockstep COMPONENT dev
          INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endfunction()
