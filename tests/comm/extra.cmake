target_link_libraries(comm_mpi_test PRIVATE MPI::MPI_C)

lockstep_test_program(failing_job comm support/failing_job.cpp)
target_link_libraries(failing_job PRIVATE MPI::MPI_C)
lockstep_test_program(hanging_job comm support/hanging_job.cpp)
add_dependencies(comm_test failing_job hanging_job)
target_compile_definitions(comm_test PRIVATE FAILING_JOB="$<TARGET_FILE:failing_job>"
                                             HANGING_JOB="$<TARGET_FILE:hanging_job>"
                                             MPIRUN="${MPIEXEC_EXECUTABLE}")
