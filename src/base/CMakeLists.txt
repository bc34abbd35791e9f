lockstep_part(base PUBLIC fmt::fmt PRIVATE xxHash)
# The headers hold kernels, whose bits rest on these flags wherever they are compiled.
target_compile_features(lockstep_base INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
target_compile_options(lockstep_base INTERFACE
  "$<INSTALL_INTERFACE:$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>>"
  "$<INSTALL_INTERFACE:$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>>")

if(LOCKSTEP_WITH_CUDA)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(LOCKSTEP_WITH_CUDA AND NVTX_INCLUDE_DIR)
  target_compile_definitions(lockstep_base PRIVATE LOCKSTEP_NVTX)
  target_include_directories(lockstep_base SYSTEM PRIVATE "${NVTX_INCLUDE_DIR}")
  target_link_libraries(lockstep_base PRIVATE ${CMAKE_DL_LIBS})
endif()
