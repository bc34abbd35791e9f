lockstep_part(tasks PUBLIC lockstep::nn lockstep::data PRIVATE OpenCV Clipper)
