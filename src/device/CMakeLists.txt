lockstep_part(device PUBLIC lockstep::base OpenMP::OpenMP_CXX PRIVATE oneDNN)

if(LOCKSTEP_WITH_CUDA)
  target_link_libraries(lockstep_device PRIVATE lockstep::cudnn ${CMAKE_DL_LIBS})
  # cuBLASLt is not linked but opened on first use: see cuda/cublaslt_loader.hpp.
  set_source_files_properties(cuda/cublaslt_loader.cpp PROPERTIES
    COMPILE_DEFINITIONS LOCKSTEP_CUBLASLT_FILE="${CUDA_cublasLt_LIBRARY}")
endif()
