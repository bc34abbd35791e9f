# Included after project() by the `sanitize` and `fuzz` presets, which compile with Clang.

option(LOCKSTEP_FUZZ "Build the libFuzzer program" OFF)

add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(-fsanitize=address,undefined)
# An index past a vector's size but within its capacity escapes the address sanitizer.
add_compile_definitions(_GLIBCXX_ASSERTIONS)
if(LOCKSTEP_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# oneDNN brings GCC's OpenMP runtime, and a process must not have two. Clang links that one, but
# generates no calls to it, so Lockstep's own parallel loops run on one thread in these builds.
execute_process(COMMAND g++ -print-file-name=include/omp.h OUTPUT_VARIABLE omp_header
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(COPY "${omp_header}" DESTINATION "${PROJECT_BINARY_DIR}/openmp")
include_directories(SYSTEM "${PROJECT_BINARY_DIR}/openmp")
set(OpenMP_CXX_FLAGS -fopenmp=libgomp CACHE STRING "")
set(OpenMP_CXX_LIB_NAMES gomp CACHE STRING "")
set(OpenMP_gomp_LIBRARY gomp CACHE STRING "")
