lockstep_part(nn PUBLIC lockstep::graph lockstep::config)
