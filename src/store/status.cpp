#include "lockstep/store/status.hpp"

#include "lockstep/base/secrets.hpp"
#include "lockstep/io/lease.hpp"
#include "lockstep/store/results.hpp"

namespace lockstep::store {
namespace {

namespace fs = std::filesystem;

RunStatus read_results(const fs::path& path) {
  const io::Hdf5Reader file = open_run_file(path);
  const auto text = [&](const char* name) { return file.attribute<std::string>("/", name); };
  Facts provenance = read_facts(file, "provenance");
  return {.status = text("status"),
          .job_id = text("job_id"),
          .stopped_by = text("stopped_by"),
          .failure = without_secrets(text("failure")),
          .heartbeat_age = std::max(0.0, unix_time() - file.attribute<double>("/", "heartbeat")),
          .steps = file.attribute<Index>("/", "steps"),
          .saved_step = file.attribute<Index>("/", "saved_step"),
          .history = History::read(file),
          .data = provenance[provenance.contains("data") ? "data" : "dataset"],
          .dataset_hash = provenance["dataset_hash"]};
}

/// Leaves `run` without a best if the file is absent or damaged.
void read_best(const fs::path& folder, const History& last, RunStatus& run) {
  try {
    const io::Hdf5Reader file = open_run_file(folder / kBestFile);
    History& best = run.best.emplace(History::read(file));
    // Lockstep 0.1.0 named no split. A job that scores other images chooses another best.
    if (best.scored.split.empty()) best.scored = last.scored;
    if (file.has_attribute("/", "best_score"))
      run.best_score = file.attribute<double>("/", "best_score");
  } catch (const BadInput&) {
    run.best.reset();
  }
}

}  // namespace

std::optional<History> best_of(const fs::path& run, const History& last) {
  RunStatus status;
  read_best(run, last, status);
  return std::move(status.best);
}

RunStatus read_status(const fs::path& folder, const RunStatus& earlier) {
  if (!fs::is_directory(folder)) throw BadInput("{} is no run: not a folder.", folder.string());
  // A job may start or end meanwhile, and neither must pass for a death.
  const auto before = io::live_holder(folder);
  const bool has_results = fs::exists(folder / kResultsFile);
  RunStatus run = has_results ? read_results(folder / kResultsFile) : RunStatus();
  const auto after = io::live_holder(folder);
  run.holder = after.value_or(before.value_or(""));

  if (run.holder.empty() && !has_results) {
    throw BadInput("{} holds no {}: it is no run, or its job ended before training began.",
                   folder.string(), kResultsFile);
  }
  std::error_code absent;
  run.best_written = fs::last_write_time(folder / kBestFile, absent);
  if (earlier.best && earlier.best_written == run.best_written) {
    run.best = earlier.best;
    run.best_score = earlier.best_score;
  } else {
    read_best(folder, run.history, run);
  }
  if (run.status == "running") {
    if (run.holder.empty()) run.status = "dead";
  } else if (!has_results || (after && run.status != "done")) {
    run.status = "starting";
  }
  return run;
}

}  // namespace lockstep::store
