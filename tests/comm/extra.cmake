target_link_libraries(comm_mpi_test PRIVATE MPI::MPI_C)

lockstep_test_program(failing_job comm support/failing_job.cpp)
target_link_libraries(failing_job PRIVATE MPI::MPI_C)
add_dependencies(comm_test failing_job)
target_compile_definitions(comm_test PRIVATE FAILING_JOB="$<TARGET_FILE:failing_job>"
                                             MPIRUN="${MPIEXEC_EXECUTABLE}")
