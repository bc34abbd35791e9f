find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)

lockstep_part(data PUBLIC lockstep::graph lockstep::io PRIVATE lockstep::comm ZLIB::ZLIB Threads::Threads)

# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(resample.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
