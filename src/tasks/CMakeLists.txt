lockstep_part(tasks PUBLIC lockstep::nn lockstep::data PRIVATE OpenCV Clipper nlohmann_json::nlohmann_json)
