#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "lockstep/report/events.hpp"
#include "lockstep/report/reported_run.hpp"
#include "lockstep/tasks/evaluator.hpp"

namespace lockstep::report {

/// Keeps a run's report, pictures and events fresh, on a thread of its own. It throws nothing,
/// and only `finish` waits for the disk. Thread-safe.
class Reporter {
 public:
  /// The job starts after `step`. Files are written only while `allowed` holds. `task` draws the
  /// pictures, and the samples are `feed`'s. Either may be null, or must outlive the reporter.
  Reporter(std::filesystem::path folder, Index step, const tasks::Task* task,
           const data::Feed* feed, std::function<bool()> allowed);
  ~Reporter();
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  /// The next step has just been taken.
  void stepped();
  void evaluated(Index step, const tasks::Details& details);
  /// `state` is that of a new checkpoint.
  void saved(const NamedTensors& state);

  /// The figures will be reported soon, unless newer ones overtake them.
  void offer(store::History history, store::JobRecord job);
  /// Reports now, and takes no more offers.
  void finish(store::History history, store::JobRecord job);

  /// What went wrong, the first time that anything did; otherwise empty.
  std::string take_complaint();

 private:
  /// What has happened since the last refresh.
  struct News {
    std::optional<std::pair<store::History, store::JobRecord>> figures;
    std::vector<double> step_times;
    std::optional<std::vector<float>> scales;
    std::optional<std::pair<Index, tasks::Details>> evaluation;
  };

  void work();
  void stop();
  void refresh();
  void take_figures(News& news);
  void draw_pictures(const News& news);
  void attempt(const std::function<void()>& task);

  std::filesystem::path folder_;
  std::function<bool()> allowed_;

  // For the one thread that refreshes.
  ReportedRun subject_;
  EventLog events_;
  const tasks::Task* task_;
  /// Null once its samples are drawn.
  const data::Feed* feed_;
  Index last_dated_step_;
  bool inherits_;
  bool pictures_saved_ = true;

  /// Guards what follows.
  std::mutex mutex_;
  News news_;
  std::string complaint_;
  bool complained_ = false;
  bool stopping_ = false;

  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace lockstep::report
