lockstep_part(graph PUBLIC lockstep::comm lockstep::device)
