#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/run/step_split.hpp"
#include "lockstep/run/trainer.hpp"

namespace lockstep::run {

/// Follows where the steps of a job spend their time on each rank. It logs that, and warns once of
/// each kind of bottleneck.
class StepTimer {
 public:
  StepTimer(const Job& job, const Trainer& trainer, const comm::Lanes& lanes,
            const config::Recipe& recipe);

  /// Collective, though it communicates ever more rarely. `waiting` is for data.
  void stepped(double waiting, double working);

  /// `others`, and this rank's entries of /timing.
  std::map<std::string, double> timing(std::map<std::string, double> others) const;

  /// Collective. Logs the mean step of the whole job, if there were enough to tell.
  void report() const;

 private:
  /// Since the job began.
  struct Totals {
    Index steps = 0;
    double waiting = 0;
    double working = 0;
    comm::ChannelUsage usage;
  };

  StepSplit mean_since(const Totals& start) const;
  std::vector<RankSplit> gather_since(const Totals& start) const;
  Totals read() const;
  void review();
  void show(const std::vector<RankSplit>& ranks, Index steps) const;

  const Job* job_;
  const Trainer* trainer_;
  const comm::Lanes* lanes_;
  std::string compression_;
  /// Its usage is not kept up, since reading that waits for the device.
  Totals totals_;
  Totals warm_;
  Totals reviewed_;
  Index next_review_ = 8;
  std::set<Bottleneck::Kind> warned_;
};

}  // namespace lockstep::run
