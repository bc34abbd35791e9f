lockstep_part(tasks PUBLIC lockstep::nn lockstep::data)
