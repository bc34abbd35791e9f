#pragma once

#include <memory>

#include "lockstep/run/job/session.hpp"
#include "lockstep/run/train/folder.hpp"

namespace lockstep::run {

/// The one evaluation on the test split, of the checkpoint that another split has chosen.
class FinalTest {
 public:
  /// Null if `dataset`, the run's, has no such split or none that can be scored. `job` and `recipe`
  /// must outlive it.
  static std::unique_ptr<FinalTest> of(const Job& job, const config::Recipe& recipe,
                                       const data::Dataset& dataset);

  FinalTest(const Job& job, const config::Recipe& recipe, const data::Dataset& dataset);

  /// Collective; `folder` is null but on rank 0. It plans a model of its own, so the run's trainer
  /// should be gone. A request to stop breaks it off, as it does any evaluation.
  void run(const Hardware& hardware, RunFolder* folder) const;

 private:
  const Job* job_;
  const config::Recipe* recipe_;
  data::Dataset dataset_;
  std::unique_ptr<tasks::Task> task_;
};

}  // namespace lockstep::run
