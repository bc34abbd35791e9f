lockstep_part(comm PUBLIC lockstep::device PRIVATE MPI::MPI_C Threads::Threads)
# Only the C interface is used; the C++ bindings would need a library of their own.
target_compile_definitions(lockstep_comm PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

if(LOCKSTEP_WITH_CUDA)
  lockstep_link_nvidia(lockstep_comm nccl)
endif()
