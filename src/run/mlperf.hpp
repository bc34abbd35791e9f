#pragma once

#include <filesystem>
#include <memory>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/run/checkpoint.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/run/schedule.hpp"

namespace lockstep::run {

/// A run's events in MLPerf Training's log format. A run that several jobs share has one log, as if
/// one had done it all. Until `start_run`, and with an empty path, it writes nothing.
class MlperfLog {
 public:
  /// Initialisation counts from here. Throws BadInput if `path` holds something else.
  explicit MlperfLog(const std::filesystem::path& path);
  ~MlperfLog();
  MlperfLog(const MlperfLog&) = delete;
  MlperfLog& operator=(const MlperfLog&) = delete;

  struct Run {
    const config::Recipe* recipe;
    const Schedule* schedule;
    const data::Dataset* dataset;
    const Facts* provenance;
    /// The updates that earlier jobs have done.
    Index step = 0;
    Log* log = nullptr;
  };
  void start_run(const Run& run);

  void start_step(Index step);
  void end_step(Index step);
  void start_evaluation(Index step);
  void end_evaluation(Index step, double accuracy);
  void end_run(Index step, bool reached_target);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::run
