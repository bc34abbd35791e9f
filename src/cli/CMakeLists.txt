lockstep_part(cli PUBLIC lockstep::tools
                  PRIVATE Boost::program_options nlohmann_json::nlohmann_json CURL::libcurl)
target_compile_definitions(lockstep_cli PRIVATE LOCKSTEP_ONNX_VERSION="${ONNX_VERSION}")

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep::cli)
# Once installed, it still finds the libraries of a module or a conda environment.
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
                                          INSTALL_RPATH_USE_LINK_PATH ON)
