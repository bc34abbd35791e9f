find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)  # Before 0.8.
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

lockstep_part(config PUBLIC lockstep::base PRIVATE lockstep::io yaml-cpp::yaml-cpp)
