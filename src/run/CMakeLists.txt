lockstep_part(run PUBLIC lockstep::report lockstep::importers lockstep::comm
                  PRIVATE nlohmann_json::nlohmann_json Threads::Threads)

# The program finds its recipes from its own place: by the first path if it is installed, and
# beside it in the build tree.
file(RELATIVE_PATH installed_recipes "${CMAKE_INSTALL_FULL_BINDIR}"
     "${CMAKE_INSTALL_FULL_DATADIR}/lockstep/inputs")
target_compile_definitions(lockstep_run PRIVATE LOCKSTEP_INSTALLED_RECIPES="${installed_recipes}")
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/inputs" "${PROJECT_BINARY_DIR}/inputs" SYMBOLIC)
endif()
