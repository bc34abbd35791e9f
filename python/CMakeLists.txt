# The module of the package `lockstep`, for the Python that Python_EXECUTABLE names. This folder of the
# build tree is laid out as a wheel is, so it can go on PYTHONPATH.

execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package "${CMAKE_CURRENT_BINARY_DIR}/lockstep")
nanobind_add_module(lockstep_python NB_SUPPRESS_WARNINGS core.cpp)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(lockstep_python PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(lockstep_python PRIVATE lockstep::cli)
target_compile_definitions(lockstep_python PRIVATE LOCKSTEP_MPIRUN="${MPIEXEC_EXECUTABLE}")
# Other modules in the process have their own copies of such libraries as CUDA's runtime.
target_link_options(lockstep_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(lockstep_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}"
                                                 INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(lockstep_python lockstep)
add_custom_command(TARGET lockstep_python POST_BUILD VERBATIM
  COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/system_packages.py"
          "${package}/system_packages.json" $<TARGET_FILE:lockstep_python> $<TARGET_FILE:lockstep>)

if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(MAKE_DIRECTORY "${package}/bin")
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/lockstep" "${package}/bin/lockstep" SYMBOLIC)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/lockstep" lockstep/*.py)
  foreach(file IN LISTS files)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/lockstep/${file}" "${package}/${file}" SYMBOLIC)
  endforeach()
endif()

if(SKBUILD)
  install(TARGETS lockstep_python DESTINATION . COMPONENT python)
  install(FILES "${package}/system_packages.json" DESTINATION . COMPONENT python)
endif()
