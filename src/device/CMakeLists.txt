lockstep_part(device PUBLIC lockstep::base OpenMP::OpenMP_CXX PRIVATE oneDNN ${CMAKE_DL_LIBS})

if(LOCKSTEP_WITH_CUDA)
  lockstep_link_nvidia(lockstep_device cudnn)
  # cuBLASLt is not linked but opened on first use: see cuda/cublaslt_loader.hpp.
  target_compile_definitions(lockstep_device PRIVATE
                             LOCKSTEP_CUBLASLT_FILE="${CUDA_cublasLt_LIBRARY}")
endif()
