lockstep_part(config PUBLIC lockstep::base PRIVATE lockstep::io yaml-cpp::yaml-cpp)
