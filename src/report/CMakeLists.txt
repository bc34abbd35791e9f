lockstep_part(report PUBLIC lockstep::store lockstep::tasks
                     PRIVATE protobuf::libprotobuf Threads::Threads)
