# Language level, warnings, and the floating-point flags that the promise rests on.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Paths relative to the checkout let several checkouts share one cache.
  # Without that sloppiness, ccache passes over whatever uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE_PROGRAM})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# Not -march=native: a cluster's login node is often newer than its compute nodes.
include(CheckCXXSourceRuns)
if(NOT DEFINED LOCKSTEP_CPU_ARCH AND NOT CMAKE_CROSSCOMPILING)
  check_cxx_source_runs(
    "int main() { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
    LOCKSTEP_HOST_HAS_AVX2)
  if(LOCKSTEP_HOST_HAS_AVX2)
    set(LOCKSTEP_CPU_ARCH x86-64-v3)
  endif()
endif()
set(LOCKSTEP_CPU_ARCH "${LOCKSTEP_CPU_ARCH}" CACHE STRING "Value of -march; empty for none")

# No contraction: an fma that the compiler forms in a vector body but not in its tail would make a
# sample's bits depend on its place in the local batch. The two -fno flags change no value; they
# let loops with sqrt and comparisons vectorise.
set(LOCKSTEP_HOST_FLAGS -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wshadow
                        -Wno-missing-field-initializers)
if(LOCKSTEP_CPU_ARCH)
  list(APPEND LOCKSTEP_HOST_FLAGS -march=${LOCKSTEP_CPU_ARCH})
endif()
if(LOCKSTEP_WERROR)
  list(APPEND LOCKSTEP_HOST_FLAGS -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${LOCKSTEP_HOST_FLAGS}>")

if(CMAKE_CXX_FLAGS MATCHES "-ffast-math|-Ofast|-fassociative-math|-funsafe-math")
  message(FATAL_ERROR "Fast-math flags reorder sums and break Lockstep's promise: ${CMAKE_CXX_FLAGS}")
endif()
