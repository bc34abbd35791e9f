# Few sites have Clipper 6, so it can be built in. `scripts/fetch.sh clipper DIR` gets its sources.

set(LOCKSTEP_CLIPPER_SOURCE "$ENV{LOCKSTEP_CLIPPER_SOURCE}" CACHE PATH
    "Folder of Clipper 6.4.2's clipper.cpp and clipper.hpp; empty to use the system's library")
if(LOCKSTEP_CLIPPER_SOURCE)
  add_library(Clipper STATIC "${LOCKSTEP_CLIPPER_SOURCE}/clipper.cpp")
  target_include_directories(Clipper SYSTEM PUBLIC "$<BUILD_INTERFACE:${LOCKSTEP_CLIPPER_SOURCE}>")
  target_compile_options(Clipper PRIVATE -w)
  set_target_properties(Clipper PROPERTIES OUTPUT_NAME lockstep_clipper POSITION_INDEPENDENT_CODE ON)
  install(TARGETS Clipper EXPORT Lockstep COMPONENT dev)
endif()
