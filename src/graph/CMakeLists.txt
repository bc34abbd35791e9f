lockstep_part(graph PUBLIC lockstep::comm lockstep::device)
target_include_directories(lockstep_graph SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})
