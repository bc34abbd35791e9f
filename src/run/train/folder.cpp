#include "lockstep/run/train/folder.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/base/error.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/report/reporter.hpp"
#include "lockstep/run/job/process.hpp"

#include "run/data/run_data.hpp"
#include "run/train/run_files.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kHeartbeat{10};

bool create_folder(const fs::path& path) {
  std::error_code error;
  const bool created = fs::create_directories(path, error);
  if (error == std::errc::no_space_on_device) {
    throw Failure("Cannot create {}: {}.", path.string(), error.message());
  }
  if (error)
    throw BadInput("--out {} cannot serve as a folder: {}.", path.string(), error.message());
  return created;
}

}  // namespace

RunFolder::RunFolder(fs::path path, Log& log)
    : path_(std::move(path)), log_(&log), created_(create_folder(path_)) {
  lease_.emplace(path_,
                 io::LeaseOptions{.tell = [&](const std::string& text) { log.info("{}", text); },
                                  .poll = throw_if_stop_requested});
  heartbeat_ = std::thread([this] { beat(); });
}

RunFolder::~RunFolder() {
  if (saving_.valid()) saving_.wait();
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  heartbeat_.join();
  reporter_.reset();
  log_->stop_copying();
  lease_.reset();
  std::error_code not_empty;
  if (created_) fs::remove(path_, not_empty);
}

void RunFolder::beat() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kHeartbeat, [&] { return closing_; })) {
    const bool running = job_ && job_->status == store::Status::running;
    lock.unlock();
    const bool held = lease_->renew();
    try {
      if (running) write_results();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The disk may have room again by the next checkpoint; if not, that reports it.
    }
    lock.lock();
    lost_ = !held;
  }
}

std::optional<store::Checkpoint> RunFolder::read_checkpoint() {
  std::optional<store::Checkpoint> checkpoint = read_sound_checkpoint();
  check_run_files(path_, checkpoint ? &checkpoint->history : nullptr);
  return checkpoint;
}

std::optional<store::Checkpoint> RunFolder::read_sound_checkpoint() {
  const fs::path latest = path_ / store::kCheckpointFile;
  std::string faults;
  for (const fs::path& file : {latest, variant(latest, "previous")}) {
    if (!fs::exists(file)) continue;
    try {
      store::Checkpoint checkpoint = store::Checkpoint::read(file);
      checkpoint_damaged_ = !faults.empty();
      if (checkpoint_damaged_) log_->warn("{}Going on from {}.", faults, file.string());
      if (checkpoint.history.exact) exact_checkpoint_ = file;
      had_best_ = checkpoint.best_score.has_value();
      return checkpoint;
    } catch (const store::NewerFormat&) {
      throw;
    } catch (const BadInput& error) {
      faults += fmt::format("{}\n", error.what());
    }
  }
  if (faults.empty()) return std::nullopt;
  throw BadInput(
      "{}Choose another --out, or add --restart to move these files aside and start again.",
      faults);
}

void RunFolder::begin(store::Checkpoint start, store::JobRecord job, bool restart,
                      const tasks::Task* task, const data::Feed* feed) {
  lease_->require();
  io::remove_unfinished_files(path_);
  const std::string moved =
      restart ? set_aside_run(path_, start.history) : set_aside_edits(path_, start.history);
  if (!moved.empty()) log_->info("{}", moved);
  if (!exact_checkpoint_.empty() && !start.history.exact) {
    log_->info("The last exact checkpoint is kept: to go on from it, give --out {}.",
               keep_exact_run(exact_checkpoint_, start.history.step).string());
  }
  if (had_best_ && !start.best_score) {
    if (const std::string kept = keep_best(path_); !kept.empty()) log_->info("{}", kept);
  }
  // Move a damaged checkpoint, or the next save would keep it in place of the sound previous one.
  if (checkpoint_damaged_) {
    fs::rename(path_ / store::kCheckpointFile, path_ / variant(store::kCheckpointFile, "damaged"));
  }
  reporter_ = std::make_unique<report::Reporter>(path_, start.history.step, task, feed,
                                                 [this] { return lease_->renew(); });
  {
    const std::scoped_lock lock(mutex_);
    job.saved_step = start.history.step;
    job.provenance[kRunFolderFact] = fs::canonical(path_).string();
    run_ = std::move(start);
    job_ = std::move(job);
  }
  write_results();
  io::write_file(path_ / kRecipeFile, run_.history.recipe, path_ / store::kResultsFile);
  if (!fs::exists(path_ / kLogFile))
    io::write_file(path_ / kLogFile, "", path_ / store::kResultsFile);
  log_->copy_to(path_ / kLogFile, [this] { return lease_->renew(); });
}

void RunFolder::record_step(Index step, const store::Table::Row& figures) {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    finish_saving();
  }
  warn_of_report();
  reporter_->stepped();
  const std::scoped_lock lock(mutex_);
  if (lost_) lease_->require();
  run_.history.step = step;
  run_.threshold.reset();
  run_.history.train.append(step, figures);
}

bool RunFolder::record_evaluation(const store::Table::Row& metrics, double score,
                                  const tasks::Details& details, const store::Scored& scored) {
  for (const auto& [name, text] : details.files) {
    lease_->require();
    io::write_file(path_ / name, text, path_ / store::kResultsFile);
  }
  reporter_->evaluated(step(), details);
  const std::scoped_lock lock(mutex_);
  run_.history.per_class = details.per_class;
  run_.history.errors = details.errors;
  run_.threshold = details.model_threshold;
  run_.history.scored = scored;
  run_.history.eval.append(run_.history.step, metrics);
  if (run_.best_score && score <= *run_.best_score) {
    // A detector may score nothing at all for a long time before it begins to.
    if (*run_.best_score != 0) ++run_.evaluations_since_best;
    return false;
  }
  run_.best_score = score;
  run_.evaluations_since_best = 0;
  return true;
}

void RunFolder::record_test(Index step, const store::Table::Row& metrics,
                            const store::Scored& tested) {
  const std::scoped_lock lock(mutex_);
  run_.history.test.append(step, metrics);
  run_.history.tested = tested;
}

void RunFolder::record_sparsity(const store::Table::Row& spread) {
  const std::scoped_lock lock(mutex_);
  run_.history.sparsity.append(run_.history.step, spread);
}

void RunFolder::record_timing(store::Timing timing) {
  const std::scoped_lock lock(mutex_);
  job_.value().timing = std::move(timing);
}

void RunFolder::save(const char* name, NamedTensors state) {
  finish_saving();
  store::Checkpoint checkpoint = run_;
  checkpoint.state = std::move(state);
  saving_ = std::async(std::launch::async, &RunFolder::write_checkpoint, this, name,
                       std::move(checkpoint));
}

void RunFolder::finish_saving() {
  if (!saving_.valid()) return;
  const ActivityScope activity("waiting for a checkpoint to be written");
  saving_.get();
}

void RunFolder::write_checkpoint(const char* name, store::Checkpoint checkpoint) {
  const Stopwatch watch;
  checkpoint.history.fingerprint = store::fingerprint(checkpoint.state);
  io::Hdf5Writer file = checkpoint.encode();
  lease_->require();
  file.save(path_ / name, path_ / variant(name, "previous"), path_ / store::kResultsFile);
  if (std::string_view(name) == store::kCheckpointFile) {
    reporter_->saved(checkpoint.state);
    const std::scoped_lock lock(mutex_);
    run_.history.fingerprint = checkpoint.history.fingerprint;
    job_.value().saved_step = checkpoint.history.step;
  }
  write_results();
  save_seconds_ = std::max(save_seconds_.load(), watch.seconds());
}

void RunFolder::write_results() {
  const std::scoped_lock writing(results_mutex_);
  std::unique_lock lock(mutex_);
  store::History history = run_.history;
  store::JobRecord job = job_.value();
  lock.unlock();
  io::Hdf5Writer file = store::encode_results("training", history, job);
  lease_->require();
  // After a restart, only the recipe has the earlier run's permissions.
  const char* like =
      fs::exists(path_ / store::kCheckpointFile) ? store::kCheckpointFile : kRecipeFile;
  file.save(path_ / store::kResultsFile, {}, path_ / like);
  reporter_->offer(std::move(history), std::move(job));
}

void RunFolder::write_last_report(store::Status status) {
  const ActivityScope activity("writing the report");
  std::unique_lock lock(mutex_);
  store::History history = run_.history;
  store::JobRecord job = job_.value();
  lock.unlock();
  job.status = status;
  reporter_->finish(std::move(history), std::move(job));
  warn_of_report();
}

void RunFolder::warn_of_report() {
  if (const std::string complaint = reporter_->take_complaint(); !complaint.empty()) {
    log_->warn("The report may be out of date, which does the run no harm: {}", complaint);
  }
}

void RunFolder::end(store::Status status, const std::string& stopped_by) {
  finish_saving();
  // No later job will touch a run that is done. Any other ending may have little time left.
  if (status == store::Status::done) write_last_report(status);
  {
    const std::scoped_lock lock(mutex_);
    job_.value().status = status;
    job_.value().stopped_by = stopped_by;
  }
  write_results();
  if (status != store::Status::done) write_last_report(status);
}

void RunFolder::end_in_failure(const std::string& message) noexcept {
  try {
    if (!job_) return;
    if (saving_.valid()) std::exchange(saving_, {}).wait();
    log_->record("error: " + message);
    if (!fingerprint().empty()) log_->info("The checkpoint of step {} stands.", job_->saved_step);
    {
      const std::scoped_lock lock(mutex_);
      job_->failure = without_secrets(message);
    }
    end(store::Status::failed);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The first error is the one to report.
  }
}

}  // namespace lockstep::run
