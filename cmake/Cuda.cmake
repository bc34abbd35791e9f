# Decides whether the CUDA back end is built, and sets LOCKSTEP_WITH_CUDA.

set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(LOCKSTEP_WITH_CUDA OFF)
