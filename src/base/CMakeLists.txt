find_package(fmt REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

lockstep_part(base PUBLIC fmt::fmt PRIVATE ${XXHASH_LIBRARY})
target_include_directories(lockstep_base SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

if(LOCKSTEP_WITH_CUDA)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(LOCKSTEP_WITH_CUDA AND NVTX_INCLUDE_DIR)
  set_source_files_properties(trace_range.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_NVTX
                              COMPILE_OPTIONS "-isystem;${NVTX_INCLUDE_DIR}")
  target_link_libraries(lockstep_base PRIVATE ${CMAKE_DL_LIBS})
endif()
