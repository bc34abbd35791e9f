find_package(OpenMP REQUIRED COMPONENTS CXX)
# Not by its CMake package: Debian's asks for OpenCL, which the CPU engine does not need.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)

lockstep_part(device PUBLIC lockstep::base OpenMP::OpenMP_CXX PRIVATE ${DNNL_LIBRARY})
target_include_directories(lockstep_device SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
