#include "lockstep/comm/launcher.hpp"

#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include <fmt/format.h>

namespace lockstep::comm {
namespace {

/// The first of `names` that holds a number in the range of int.
std::optional<int> number(const Environment& environment,
                          std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const std::string text = environment(name).value_or("");
    int value = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
    if (parsed.ec == std::errc() && value >= 0) return value;
  }
  return std::nullopt;
}

int tasks_of_srun(const Environment& environment) {
  // With --pty, the one task that matters is the user's shell.
  if (environment("SLURM_PTY_PORT")) return 1;
  if (const auto tasks = number(environment, {"SLURM_STEP_NUM_TASKS"})) return *tasks;
  // A batch script is task 0 of no step, and salloc's shell is of a step with a huge number.
  const bool in_step = number(environment, {"SLURM_STEP_ID", "SLURM_STEPID"}) ||
                       number(environment, {"SLURM_PROCID"}).value_or(0) > 0;
  return in_step ? number(environment, {"SLURM_NTASKS"}).value_or(1) : 1;
}

std::string complaint(const char* launcher, int processes, const char* remedy) {
  return fmt::format(
      "{} started {} processes, but MPI did not join them: each would be a job of one rank. {} "
      "If separate jobs are meant, set LOCKSTEP_ALONE=1.",
      launcher, processes, remedy);
}

}  // namespace

std::optional<std::string> process_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? std::nullopt : std::optional<std::string>(value);
}

bool has_launcher(const Environment& environment) {
  return !environment("LOCKSTEP_ALONE") && (environment("OMPI_COMM_WORLD_SIZE") ||
                                            environment("PMIX_RANK") || environment("PMI_RANK"));
}

int launcher_rank(const Environment& environment) {
  return number(environment, {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"})
      .value_or(0);
}

int launcher_local_rank(const Environment& environment) {
  return number(environment, {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"})
      .value_or(0);
}

std::optional<std::string> separate_jobs(const Environment& environment, int world_size) {
  if (world_size > 1 || environment("LOCKSTEP_ALONE")) return std::nullopt;
  constexpr const char* kOtherMpi = "Use the mpirun of the MPI that Lockstep was built with.";
  // Under Slurm, mpirun's ranks inherit the variables of the step that holds its daemons.
  if (const auto ranks = number(environment, {"OMPI_COMM_WORLD_SIZE"})) {
    return *ranks > 1 ? std::optional(complaint("mpirun", *ranks, kOtherMpi)) : std::nullopt;
  }
  if (const int tasks = tasks_of_srun(environment); tasks > 1) {
    return complaint("srun", tasks,
                     "Use srun --mpi=pmix if `srun --mpi=list` has it, and otherwise mpirun.");
  }
  const int processes = number(environment, {"PMI_SIZE"}).value_or(1);
  return processes > 1 ? std::optional(complaint("The launcher", processes, kOtherMpi))
                       : std::nullopt;
}

}  // namespace lockstep::comm
