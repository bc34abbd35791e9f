lockstep_part(device PUBLIC lockstep::base OpenMP::OpenMP_CXX PRIVATE oneDNN ${CMAKE_DL_LIBS})

if(LOCKSTEP_WITH_CUDA)
  lockstep_link_nvidia(lockstep_device cudnn)
  # cuBLASLt is not linked but opened on first use: see cuda/cublaslt_loader.hpp.
  target_compile_definitions(lockstep_device PRIVATE
                             LOCKSTEP_CUBLASLT_FILE="${CUDA_cublasLt_LIBRARY}")

  get_target_property(products lockstep_device SOURCES)
  list(FILTER products INCLUDE REGEX "cuda/kernels/")
  # The products on tensor cores take nearly all the registers that a thread can have.
  set(options -Xptxas=--warn-on-spills)
  # The tests' build has no other code for sm_80, and the simulated A100 should run its own.
  if(LOCKSTEP_OTHER_GPUS STREQUAL "TESTED" AND NOT CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)80")
    list(APPEND options --generate-code=arch=compute_80,code=compute_80)
  endif()
  set_source_files_properties(${products} PROPERTIES COMPILE_OPTIONS "${options}")
endif()
