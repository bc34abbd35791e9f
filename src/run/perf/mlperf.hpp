#pragma once

#include <filesystem>
#include <memory>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/store/checkpoint.hpp"

#include "run/recipe/schedule.hpp"
#include "run/train/observer.hpp"

namespace lockstep::run {

/// A run's events in MLPerf Training's log format. A run that several jobs share has one log, as if
/// one had done it all. Until `start_run`, and with an empty path, it writes nothing.
class MlperfLog final : public Observer {
 public:
  /// Initialisation counts from here. Throws BadInput if `path` holds something else.
  explicit MlperfLog(const std::filesystem::path& path);
  ~MlperfLog() override;
  MlperfLog(const MlperfLog&) = delete;
  MlperfLog& operator=(const MlperfLog&) = delete;

  struct Run {
    const config::Recipe* recipe;
    const Schedule* schedule;
    const data::Dataset* dataset;
    const store::Facts* provenance;
    /// The updates that earlier jobs have done.
    Index step = 0;
    Log* log = nullptr;
  };
  void start_run(const Run& run);

  void step_begins(Step& step) override;
  void step_ended(const Step& step) override;
  void evaluation_begins(Index step) override;
  void evaluation_ended(const RecordedEvaluation& recorded) override;
  void run_finished(Index step, bool reached_target) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::run
