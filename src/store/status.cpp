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
  return {.status = text("status"),
          .job_id = text("job_id"),
          .stopped_by = text("stopped_by"),
          .failure = without_secrets(text("failure")),
          .heartbeat_age = std::max(0.0, unix_time() - file.attribute<double>("/", "heartbeat")),
          .steps = file.attribute<Index>("/", "steps"),
          .saved_step = file.attribute<Index>("/", "saved_step"),
          .history = History::read(file)};
}

}  // namespace

std::optional<History> best_of(const fs::path& run, const History& last) {
  try {
    History best = History::read(open_run_file(run / kBestFile));
    // Lockstep 0.1.0 named no split. A job that scores other images chooses another best.
    if (best.scored.split.empty()) best.scored = last.scored;
    return best;
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

RunStatus read_status(const fs::path& folder) {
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
  run.best = best_of(folder, run.history);
  if (run.status == "running") {
    if (run.holder.empty()) run.status = "dead";
  } else if (!has_results || (after && run.status != "done")) {
    run.status = "starting";
  }
  return run;
}

}  // namespace lockstep::store
