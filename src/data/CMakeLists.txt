lockstep_part(data
  PUBLIC lockstep::graph lockstep::io
  PRIVATE lockstep::comm lockstep::config ZLIB::ZLIB Threads::Threads nlohmann_json::nlohmann_json
          pugixml::pugixml OpenCV)

# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(resample.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
