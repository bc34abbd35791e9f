# A source file costs less to compile than the headers that it includes. So the files of a folder are
# compiled in groups, and the standard library is parsed once. A name in an anonymous namespace must
# therefore be unique in its folder, which scripts/private_names.sh checks.

option(LOCKSTEP_UNITY "Compile sources in groups, with precompiled headers" ON)

# lockstep_group_sources(<variable> <extension>)
#
# Replaces the sources in <variable>, which are relative to the current folder, by files that each
# include up to ten of one folder. The extension chooses the compiler. CMake's own unity builds
# take CUDA only from version 3.31.
function(lockstep_group_sources variable extension)
  if(NOT LOCKSTEP_UNITY)
    return()
  endif()
  set(folders ${${variable}})
  list(TRANSFORM folders REPLACE "[^/]+$" ".")
  list(REMOVE_DUPLICATES folders)
  set(groups "")
  foreach(folder IN LISTS folders)
    set(files ${${variable}})
    string(REGEX REPLACE "\\.$" "" folder "${folder}")
    list(FILTER files INCLUDE REGEX "^${folder}[^/]+$")
    list(LENGTH files left)
    while(left GREATER 0)
      math(EXPR groups_left "(${left} + 9) / 10")
      math(EXPR size "(${left} + ${groups_left} - 1) / ${groups_left}")
      list(GET files 0 first)
      cmake_path(REMOVE_EXTENSION first)
      set(group "${CMAKE_CURRENT_BINARY_DIR}/groups/${first}_group.${extension}")
      set(includes "")
      foreach(unused RANGE 1 ${size})
        list(POP_FRONT files file)
        # From src/ or tests/, as headers are named, so that checkouts can share a compiler cache.
        file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/${file}")
        string(REGEX MATCH "/(.*)" unused "${path}")
        string(APPEND includes "#include \"${CMAKE_MATCH_1}\"\n")
      endforeach()
      file(CONFIGURE OUTPUT "${group}" CONTENT "${includes}" @ONLY)
      list(APPEND groups "${group}")
      list(LENGTH files left)
    endwhile()
  endforeach()
  set(${variable} ${groups} PARENT_SCOPE)
endfunction()

# lockstep_precompile(<name> <header>...) makes a precompiled header for lockstep_use_precompiled.
function(lockstep_precompile name)
  set(empty "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  file(CONFIGURE OUTPUT "${empty}" CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${empty}")
  set(headers algorithm array atomic chrono cmath filesystem fstream functional future map memory
              mutex numeric optional random ranges set span sstream string thread unordered_map
              variant vector fmt/format.h fmt/ranges.h ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(${name} PRIVATE ${headers})
  target_link_libraries(${name} PRIVATE fmt::fmt OpenMP::OpenMP_CXX)
endfunction()

# The target gets OpenMP's flags too, since a precompiled header serves only equal flags.
function(lockstep_use_precompiled target name)
  if(LOCKSTEP_UNITY)
    target_precompile_headers(${target} REUSE_FROM ${name})
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()
