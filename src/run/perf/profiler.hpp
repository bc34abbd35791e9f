#pragma once

#include <filesystem>
#include <map>

#include "lockstep/run/job.hpp"
#include "lockstep/run/job/hardware.hpp"
#include "lockstep/tasks/task.hpp"

#include "run/perf/profile.hpp"
#include "run/train/observer.hpp"

namespace lockstep::run {

inline constexpr const char* kProfileFile = "profile.txt";
inline constexpr const char* kTraceFile = "trace.json";

/// Has one warm step of a job timed launch by launch, and writes it up in a folder.
class Profiler final : public Observer {
 public:
  /// Collective. With an empty `folder` it does nothing. The references must outlive it.
  Profiler(const Job& job, const Hardware& hardware, const tasks::Task& task,
           std::filesystem::path folder);

  bool pending() const { return !folder_.empty(); }
  /// For Trainer::step; null once the profile is written.
  Timeline* timeline() { return pending() ? &timeline_ : nullptr; }
  /// Collective. `step` counts from 0.
  void stepped(Index step);

  void step_begins(Step& step) override { step.timeline = timeline(); }
  void step_ended(const Step& step) override { stepped(step.number - 1); }
  void loop_ended() override;

 private:
  const Job* job_;
  const Hardware* hardware_;
  const tasks::Task* task_;
  std::filesystem::path folder_;
  Timeline timeline_;
  /// By input size.
  std::map<Index, int> steps_timed_;
};

}  // namespace lockstep::run
