# Runs at every build, and touches OUTPUT only when the build's identity or commit has changed.

file(GLOB_RECURSE files "${ROOT}/include/*.hpp" "${ROOT}/src/*.?pp" "${ROOT}/src/*.cu"
     "${ROOT}/src/*.cuh" "${ROOT}/src/*.txt" "${ROOT}/cmake/*.cmake")
set(ingredients "${COMPILER} ${FLAGS}")
foreach(file IN LISTS files)
  file(SHA256 "${file}" hash)
  string(APPEND ingredients " ${hash}")
endforeach()
string(SHA256 identity "${ingredients}")
string(SUBSTRING "${identity}" 0 16 identity)

if(EXISTS "${ROOT}/.git")
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
                  WORKING_DIRECTORY "${ROOT}" OUTPUT_VARIABLE commit
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()

configure_file("${CMAKE_CURRENT_LIST_DIR}/build.cpp.in" "${OUTPUT}" @ONLY)
