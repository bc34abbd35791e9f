target_link_libraries(comm_mpi_test PRIVATE MPI::MPI_C)
