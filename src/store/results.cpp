#include "lockstep/store/results.hpp"

#include <chrono>

#include <unistd.h>

#include "lockstep/base/error.hpp"

namespace lockstep::store {
namespace {

/// The scheduler's, or else the pid of rank 0.
std::string job_id() {
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    if (const auto id = io::environment(name)) return *id;
  }
  return fmt::format("pid {}", getpid());
}

}  // namespace

std::string name_of(Status status) {
  switch (status) {
    case Status::running:
      return "running";
    case Status::stopped:
      return "stopped";
    case Status::done:
      return "done";
    case Status::failed:
      break;
  }
  return "failed";
}

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

io::Hdf5Writer encode_results(const std::string& content, const History& history,
                              const JobRecord& job) {
  io::Hdf5Writer file;
  history.write(file, content);
  file.set_attribute("/", "status", name_of(job.status));
  file.set_attribute("/", "failure", job.failure);
  file.set_attribute("/", "stopped_by", job.stopped_by);
  file.set_attribute("/", "steps", job.steps);
  file.set_attribute("/", "saved_step", job.saved_step);
  file.set_attribute("/", "heartbeat", unix_time());
  file.set_attribute("/", "job_id", job_id());
  for (const auto& [activity, seconds] : job.timing) file.write("timing/" + activity, seconds);
  if (!history.per_class.empty() || !history.errors.counts.empty()) {
    file.write("class_names", job.class_names);
  }
  write_facts(file, "provenance", job.provenance);
  return file;
}

bool results_are_done(const std::filesystem::path& path, Index step) {
  try {
    const io::Hdf5Reader file = open_run_file(path);
    return file.attribute<std::string>("/", "status") == name_of(Status::done) &&
           file.attribute<Index>("/", "step") == step;
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace lockstep::store
