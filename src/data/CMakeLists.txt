lockstep_part(data
  PUBLIC lockstep::io
  PRIVATE lockstep::comm lockstep::config ZLIB::ZLIB Threads::Threads nlohmann_json::nlohmann_json
          pugixml::pugixml OpenCV ICU::uc)
