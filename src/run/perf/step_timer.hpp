#pragma once

#include <set>
#include <string>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/run/model/trainer.hpp"
#include "lockstep/run/perf/step_split.hpp"
#include "lockstep/run/train/folder.hpp"

#include "run/train/observer.hpp"

namespace lockstep::run {

/// Follows where a job spends its time on each rank. It logs that, keeps it in results.h5, and
/// warns once of each kind of bottleneck. All ranks must have one.
class StepTimer final : public Observer {
 public:
  /// Collective. `folder` is null on all ranks but 0.
  StepTimer(const Job& job, const Trainer& trainer, const comm::Lanes& lanes,
            const config::Recipe& recipe, RunFolder* folder);

  /// Compares the ranks' times now and then, at growing intervals.
  void step_ended(const Step& step) override;
  void evaluation_ended(const RecordedEvaluation& recorded) override;
  void saved(double seconds) override;
  /// Logs the mean step of the whole job, if there were enough to tell.
  void loop_ended() override;

 private:
  /// Since the job began.
  struct Totals {
    Index steps = 0;
    double waiting = 0;
    double working = 0;
    comm::ChannelUsage usage;
  };

  void record() const;
  StepSplit mean_since(const Totals& start) const;
  std::vector<RankSplit> gather_since(const Totals& start) const;
  Totals read() const;
  void review();
  void show(const std::vector<RankSplit>& ranks, Index steps) const;

  const Job* job_;
  const Trainer* trainer_;
  const comm::Lanes* lanes_;
  RunFolder* folder_;
  std::string compression_;
  double evaluating_ = 0;
  double saving_ = 0;
  /// The usage in these totals is not kept up, since reading it waits for the device.
  Totals totals_;
  Totals warm_;
  Totals reviewed_;
  Index next_review_ = 8;
  std::set<Bottleneck::Kind> warned_;
};

}  // namespace lockstep::run
