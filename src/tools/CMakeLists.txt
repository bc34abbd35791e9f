lockstep_part(tools PUBLIC lockstep::run)
