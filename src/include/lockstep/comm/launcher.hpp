#pragma once

#include <functional>
#include <optional>
#include <string>

// What mpirun, srun and their kin tell a process through its environment.

namespace lockstep::comm {

/// Looks up a variable.
using Environment = std::function<std::optional<std::string>(const char* name)>;

std::optional<std::string> process_environment(const char* name);

/// Whether MPI can be started, and has other ranks to find.
bool has_launcher(const Environment& environment);

/// The number that the launcher gave this process, in the job and on its host. 0 without one.
int launcher_rank(const Environment& environment);
int launcher_local_rank(const Environment& environment);

/// An error message if a launcher started several processes and each found itself alone. None for
/// one process that a job script starts inside a larger allocation.
std::optional<std::string> separate_jobs(const Environment& environment, int world_size);

}  // namespace lockstep::comm
