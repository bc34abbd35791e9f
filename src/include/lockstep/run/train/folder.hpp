#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "lockstep/io/lease.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/store/checkpoint.hpp"
#include "lockstep/store/results.hpp"
#include "lockstep/tasks/evaluator.hpp"

namespace lockstep::report {
class Reporter;
}  // namespace lockstep::report

namespace lockstep::run {

/// The folder RUN, in the hands of one job's rank 0. It changes no file there before `begin`, and
/// none once its lease is lost. One thread keeps results.h5 fresh, another writes checkpoints, and
/// a third the report.
class RunFolder {
 public:
  /// Creates and leases the folder.
  RunFolder(std::filesystem::path path, Log& log);
  /// Removes a folder that it created and never used.
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// The latest sound checkpoint, or none if the run has yet to save one. Throws BadInput if
  /// training would overwrite a file that is not this run's, or a result that it cannot go on from.
  std::optional<store::Checkpoint> read_checkpoint();

  /// Starts writing, from `start` without its state. `restart` first moves the files of the earlier
  /// run into a folder of their own. If `start` gives up the exactness of the checkpoint that was
  /// read, that is first copied into one; if it gives up its best score, best.h5 is copied too.
  /// The report has pictures by `task` and of `feed`, if they are given; both must outlive the
  /// folder.
  void begin(store::Checkpoint start, store::JobRecord job, bool restart,
             const tasks::Task* task = nullptr, const data::Feed* feed = nullptr);

  /// The last step that was recorded.
  Index step() const { return run_.history.step; }
  /// The history up to the last recorded step. Call it only once saving has finished.
  const store::History& history() const { return run_.history; }
  const store::TrainingImages& training_images() const { return run_.training_images; }
  void record_step(Index step, const store::Table::Row& figures);
  /// Writes the details' files too. Returns whether this is the best evaluation so far.
  bool record_evaluation(const store::Table::Row& metrics, double score,
                         const tasks::Details& details = {}, const store::Scored& scored = {});
  Index evaluations_since_best() const { return run_.evaluations_since_best; }
  /// Records the test scores of the model of `step`. Only results.h5 keeps them.
  void record_test(Index step, const store::Table::Row& metrics, const store::Scored& tested);
  void record_sparsity(const store::Table::Row& spread);
  void record_timing(store::Timing timing);

  /// Starts to write `state`, which is that after the last recorded step, to the file `name`. Files
  /// are written one at a time, in order. An error is thrown by a later `record_step`, `save`,
  /// `finish_saving` or `end`.
  void save(const char* name, NamedTensors state);
  void finish_saving();
  /// The longest that a save has taken so far.
  double save_seconds() const { return save_seconds_; }
  /// The fingerprint of the latest checkpoint, once saving has finished.
  const std::string& fingerprint() const { return run_.history.fingerprint; }

  void end(store::Status status, const std::string& stopped_by = "");
  /// Records as much as the disk allows.
  void end_in_failure(const std::string& message) noexcept;

 private:
  void beat();
  std::optional<store::Checkpoint> read_sound_checkpoint();
  void write_checkpoint(const char* name, store::Checkpoint checkpoint);
  void write_results();
  void write_last_report(store::Status status);
  void warn_of_report();

  std::filesystem::path path_;
  Log* log_;
  bool created_;
  std::optional<io::FolderLease> lease_;
  bool checkpoint_damaged_ = false;
  /// The file that `read_checkpoint` read, if it is exact.
  std::filesystem::path exact_checkpoint_;
  /// Whether the checkpoint that `read_checkpoint` read had a best score.
  bool had_best_ = false;
  /// Null before `begin`.
  std::unique_ptr<report::Reporter> reporter_;
  std::future<void> saving_;
  std::atomic<double> save_seconds_ = 0;

  /// Guards what follows against the threads that refresh results.h5 and that save.
  std::mutex mutex_;
  store::Checkpoint run_;
  std::optional<store::JobRecord> job_;
  bool lost_ = false;
  bool closing_ = false;

  /// Keeps writes of results.h5 in order, without holding up training.
  std::mutex results_mutex_;
  std::condition_variable wake_;
  std::thread heartbeat_;
};

}  // namespace lockstep::run
