# Decides whether the CUDA back end is built, and sets LOCKSTEP_WITH_CUDA. With it come the targets
# lockstep::cudnn and lockstep::nccl. CUDAToolkit_ROOT, CUDNN_ROOT and NCCL_ROOT say where to look.

set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set_property(CACHE LOCKSTEP_CUDA PROPERTY STRINGS AUTO ON OFF)
set(LOCKSTEP_OTHER_GPUS ALL CACHE STRING "The GPUs to build for on a host without one")
set_property(CACHE LOCKSTEP_OTHER_GPUS PROPERTY STRINGS ALL TESTED NONE)
set(LOCKSTEP_WITH_CUDA OFF)
string(TOUPPER "${LOCKSTEP_CUDA}" cuda_wanted)
if(NOT cuda_wanted)
  return()
endif()

# Ends this file: quietly for AUTO, with an error for ON.
macro(lockstep_without_cuda why)
  if(NOT cuda_wanted STREQUAL "AUTO")
    message(FATAL_ERROR "LOCKSTEP_CUDA is ${LOCKSTEP_CUDA}, but ${why}")
  endif()
  message(STATUS "Building without CUDA: ${why}")
  return()
endmacro()

# Defines lockstep::<name> and <NAME>_VERSION if the library is found. Python wheels ship only the
# library's versioned file name.
function(lockstep_find_nvidia name version_header major)
  string(TOUPPER ${name} upper)
  # In a conda environment, nvcc is not in the toolkit's own bin folder.
  cmake_path(GET CUDAToolkit_NVCC_EXECUTABLE PARENT_PATH nvcc_folder)
  set(roots ${${upper}_ROOT} $ENV{${upper}_ROOT} $ENV{${upper}_HOME} ${CUDAToolkit_BIN_DIR}/..
            ${nvcc_folder}/..)
  find_path(${upper}_INCLUDE_DIR ${version_header} HINTS ${roots} PATH_SUFFIXES include)
  find_library(${upper}_LIBRARY NAMES ${name} lib${name}.so.${major} NAMES_PER_DIR
               HINTS ${roots} PATH_SUFFIXES lib64 lib)
  if(NOT ${upper}_INCLUDE_DIR OR NOT ${upper}_LIBRARY)
    return()
  endif()
  file(STRINGS ${${upper}_INCLUDE_DIR}/${version_header} lines
       REGEX "^#define ${upper}_(MAJOR|MINOR) ")
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . version)
  set(${upper}_VERSION ${version} PARENT_SCOPE)
  add_library(lockstep::${name} SHARED IMPORTED)
  set_target_properties(lockstep::${name} PROPERTIES
    IMPORTED_LOCATION ${${upper}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${upper}_INCLUDE_DIR}
    INTERFACE_LINK_LIBRARIES CUDA::cudart_static)
endfunction()

# Those of this host's GPUs that the toolkit serves. Without one, sm_75 (sm_70 with CUDA 12) to sm_90.
# Each comes with its PTX, which the simulated GPU runs and the driver compiles for later GPUs.
function(lockstep_default_architectures result)
  set(oldest 75)
  if(CUDAToolkit_VERSION VERSION_LESS 13)
    set(oldest 70)
  endif()
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
  set(architectures "")
  foreach(capability IN LISTS LOCKSTEP_HOST_GPUS)
    if(capability GREATER_EQUAL oldest AND known MATCHES "sm_${capability}\n")
      list(APPEND architectures ${capability})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  if(NOT architectures AND LOCKSTEP_OTHER_GPUS STREQUAL "TESTED")
    set(architectures 90)
  elseif(NOT architectures)
    set(architectures ${oldest} 80 90)
  endif()
  # The oldest PTX serves every GPU, and so every simulated one.
  if(LOCKSTEP_OTHER_GPUS STREQUAL "TESTED" AND NOT oldest IN_LIST architectures)
    list(PREPEND architectures ${oldest}-virtual)
  endif()
  set(${result} ${architectures} PARENT_SCOPE)
endfunction()

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                OUTPUT_VARIABLE listing RESULT_VARIABLE failed ERROR_QUIET TIMEOUT 20)
set(LOCKSTEP_HOST_GPUS "")
if(NOT failed)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" LOCKSTEP_HOST_GPUS "${listing}")
  string(REPLACE "." "" LOCKSTEP_HOST_GPUS "${LOCKSTEP_HOST_GPUS}")
endif()
if(LOCKSTEP_OTHER_GPUS STREQUAL "NONE" AND cuda_wanted STREQUAL "AUTO" AND NOT LOCKSTEP_HOST_GPUS)
  lockstep_without_cuda("this host has no GPU. scripts/build.sh builds for other hosts' GPUs.")
endif()

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  lockstep_without_cuda("no CUDA toolkit was found. Put nvcc on PATH or set CUDAToolkit_ROOT.")
elseif(CUDAToolkit_VERSION VERSION_LESS 12)
  lockstep_without_cuda("the CUDA toolkit is ${CUDAToolkit_VERSION}, and C++20 needs 12.0 or later.")
elseif(NOT TARGET CUDA::cublasLt)
  lockstep_without_cuda("the CUDA toolkit in ${CUDAToolkit_BIN_DIR} has no cuBLASLt.")
endif()

lockstep_find_nvidia(cudnn cudnn_version.h 9)
lockstep_find_nvidia(nccl nccl.h 2)
if(NOT CUDNN_VERSION)
  lockstep_without_cuda("cuDNN was not found. Install cuDNN 9 or set CUDNN_ROOT.")
elseif(CUDNN_VERSION VERSION_LESS 9)
  lockstep_without_cuda("cuDNN in ${CUDNN_INCLUDE_DIR} is ${CUDNN_VERSION}, and 9 is needed.")
elseif(NOT NCCL_VERSION)
  lockstep_without_cuda("NCCL was not found. Install it or set NCCL_ROOT.")
elseif(NCCL_VERSION VERSION_LESS 2.18)
  lockstep_without_cuda("NCCL in ${NCCL_INCLUDE_DIR} is ${NCCL_VERSION}, and 2.18 is needed.")
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
elseif(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER $ENV{CUDAHOSTCXX})
endif()

# enable_language has no way to fail quietly, and nvcc refuses host compilers newer than itself.
if(NOT LOCKSTEP_NVCC_WORKS)
  set(trial ${PROJECT_BINARY_DIR}/CMakeFiles/nvcc_trial.cu)
  file(WRITE ${trial} "__global__ void nothing() {}\n")
  separate_arguments(user_flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS}")
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CUDA_HOST_COMPILER} ${user_flags}
                          -std=c++20 -c ${trial} -o ${trial}.o
                  RESULT_VARIABLE nvcc_failed OUTPUT_QUIET ERROR_VARIABLE nvcc_complaint)
  if(nvcc_failed)
    lockstep_without_cuda("nvcc does not work with ${CMAKE_CUDA_HOST_COMPILER}. Set \
CMAKE_CUDA_HOST_COMPILER to a compiler that it supports. It said:\n\${nvcc_complaint}")
  endif()
  set(LOCKSTEP_NVCC_WORKS ON CACHE INTERNAL "")
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  lockstep_default_architectures(CMAKE_CUDA_ARCHITECTURES)
endif()

# The runtime comes with lockstep::cudnn. It is static and finds the driver itself. Nothing links
# libcuda, so the program starts on a host without one.
enable_language(CUDA)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

# Gives a part cudnn or nccl. A program with the property LOCKSTEP_SIMULATED links neither, nor the
# runtime, since tests/simgpu takes their place.
function(lockstep_link_nvidia target name)
  string(TOUPPER ${name} upper)
  target_include_directories(${target} SYSTEM PRIVATE ${${upper}_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${target} INTERFACE
    "$<LINK_ONLY:$<$<NOT:$<BOOL:$<TARGET_PROPERTY:LOCKSTEP_SIMULATED>>>:lockstep::${name}>>")
endfunction()

if(CMAKE_VERSION VERSION_LESS 3.25.2)  # It does not know that nvcc 12 has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(CMAKE_CUDA_FLAGS MATCHES "use_fast_math|fmad[= ]true|ftz[= ]true|prec-(div|sqrt)[= ]false")
  message(FATAL_ERROR "These flags change values and break Lockstep's promise: ${CMAKE_CUDA_FLAGS}")
endif()

# What any file with kernels needs, also outside this tree.
set(LOCKSTEP_KERNEL_FLAGS -Xcompiler=-ffp-contract=off,-fopenmp --fmad=false
                          --expt-relaxed-constexpr -Wno-deprecated-gpu-targets)
set(cuda_flags ${LOCKSTEP_HOST_FLAGS})
# nvcc gives anonymous namespaces names, and GCC then doubts the visibility of their lambdas.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  list(APPEND cuda_flags -Wno-attributes)
endif()
list(TRANSFORM cuda_flags PREPEND -Xcompiler=)
list(APPEND cuda_flags ${LOCKSTEP_KERNEL_FLAGS})
if(LOCKSTEP_WERROR)
  list(APPEND cuda_flags --Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
# fmt 8 and 9 turn constexpr off for nvcc, and then cannot check format strings in C++20.
add_compile_definitions("$<$<COMPILE_LANGUAGE:CUDA>:FMT_USE_CONSTEXPR=1>")

set(LOCKSTEP_WITH_CUDA ON)
message(STATUS "Building with CUDA ${CUDAToolkit_VERSION}, cuDNN ${CUDNN_VERSION} and NCCL "
               "${NCCL_VERSION} for architectures ${CMAKE_CUDA_ARCHITECTURES}")
