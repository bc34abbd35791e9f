find_package(OpenMP REQUIRED COMPONENTS CXX)
# Not by its CMake package: Debian's asks for OpenCL, which the CPU engine does not need.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)

lockstep_part(device PUBLIC lockstep::base OpenMP::OpenMP_CXX PRIVATE ${DNNL_LIBRARY})
target_include_directories(lockstep_device SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})

if(LOCKSTEP_WITH_CUDA)
  target_link_libraries(lockstep_device PRIVATE lockstep::cudnn ${CMAKE_DL_LIBS})
  # cuBLASLt is not linked but opened on first use: see cuda/cublaslt_loader.hpp.
  set_source_files_properties(cuda/cublaslt_loader.cpp PROPERTIES
    COMPILE_DEFINITIONS LOCKSTEP_CUBLASLT_FILE="${CUDA_cublasLt_LIBRARY}")
endif()
