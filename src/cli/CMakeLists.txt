find_package(Boost CONFIG REQUIRED COMPONENTS program_options)
find_package(nlohmann_json REQUIRED)

lockstep_part(cli PUBLIC lockstep::tools PRIVATE Boost::program_options nlohmann_json::nlohmann_json)

add_executable(lockstep main.cpp)
target_include_directories(lockstep PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(lockstep PRIVATE lockstep::cli)
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
