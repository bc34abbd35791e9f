lockstep_part(device PUBLIC lockstep::base OpenMP::OpenMP_CXX PRIVATE oneDNN)

if(LOCKSTEP_WITH_CUDA)
  target_link_libraries(lockstep_device PRIVATE lockstep::cudnn ${CMAKE_DL_LIBS})
  # cuBLASLt is not linked but opened on first use: see cuda/cublaslt_loader.hpp.
  target_compile_definitions(lockstep_device PRIVATE
                             LOCKSTEP_CUBLASLT_FILE="${CUDA_cublasLt_LIBRARY}")
endif()
