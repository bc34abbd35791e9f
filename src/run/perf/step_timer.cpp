#include "run/perf/step_timer.hpp"

#include <algorithm>

#include "lockstep/comm/gather.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/run/job/session.hpp"

namespace lockstep::run {
namespace {

/// The first steps open links, fill the loader's queue and capture the CUDA graph.
constexpr Index kWarmUpSteps = 2;
constexpr Index kMostStepsBetweenReviews = 1000;
/// A shorter stretch says more of the machine's other work than of the job.
constexpr double kLeastSecondsReviewed = 5;
constexpr std::size_t kMostRanksShown = 8;

comm::Usage mean(const comm::Usage& end, const comm::Usage& start, double steps) {
  return {(end.seconds - start.seconds) / steps, (end.collectives - start.collectives) / steps,
          (end.bytes - start.bytes) / steps};
}

}  // namespace

StepTimer::StepTimer(const Job& job, const Trainer& trainer, const comm::Lanes& lanes,
                     const config::Recipe& recipe, RunFolder* folder)
    : job_(&job),
      trainer_(&trainer),
      lanes_(&lanes),
      folder_(folder),
      compression_(recipe.text("gradients.compression")) {
  record();
}

void StepTimer::step_ended(const Step& step) {
  totals_.waiting += step.waiting;
  totals_.working += step.working;
  const Index steps = ++totals_.steps;
  if (steps == kWarmUpSteps) warm_ = reviewed_ = read();
  if (steps < next_review_) return;
  next_review_ = steps + std::min(steps, kMostStepsBetweenReviews);
  review();
}

void StepTimer::evaluation_ended(const RecordedEvaluation& recorded) {
  evaluating_ += recorded.seconds;
}

void StepTimer::saved(double seconds) {
  saving_ += seconds;
  record();
}

void StepTimer::record() const {
  const auto steps = static_cast<double>(totals_.steps);
  const StepSplit step = mean_since({});
  std::map<std::string, double> own{{"steps", steps},          {"data", totals_.waiting},
                                    {"step", totals_.working}, {"compute", step.compute * steps},
                                    {"eval", evaluating_},     {"checkpoint", saving_}};
  const auto add = [&](const std::string& channel, const comm::Usage& usage) {
    own[channel] = usage.seconds * steps;
    own[channel + "_collectives_per_step"] = usage.collectives;
    own[channel + "_bytes_per_step"] = usage.bytes;
  };
  add("statistics", step.statistics);
  add("gradients", step.gradients);
  store::Timing timing = gather_timing(*job_->world, own);
  if (folder_ != nullptr) folder_->record_timing(std::move(timing));
}

void StepTimer::loop_ended() {
  if (totals_.steps > kWarmUpSteps) show(gather_since(warm_), totals_.steps - kWarmUpSteps);
}

StepTimer::Totals StepTimer::read() const {
  Totals totals = totals_;
  totals.usage = trainer_->usage();
  return totals;
}

StepSplit StepTimer::mean_since(const Totals& start) const {
  const Totals end = read();
  const auto steps = static_cast<double>(std::max<Index>(1, end.steps - start.steps));
  StepSplit step{.data = (end.waiting - start.waiting) / steps,
                 .statistics = mean(end.usage.statistics, start.usage.statistics, steps),
                 .gradients = mean(end.usage.gradients, start.usage.gradients, steps)};
  step.compute = std::max(0.0, (end.working - start.working) / steps - step.exchange());
  return step;
}

std::vector<RankSplit> StepTimer::gather_since(const Totals& start) const {
  comm::World& world = *job_->world;
  const std::vector<std::string> hosts = world.all_gather(world.host());
  std::vector<RankSplit> ranks;
  for (const StepSplit& step : comm::gather_values(world, mean_since(start))) {
    const auto rank = static_cast<int>(ranks.size());
    ranks.push_back({hosts[rank], lanes_->lanes_of(rank).size(), step});
  }
  return ranks;
}

void StepTimer::review() {
  const std::vector<RankSplit> ranks = gather_since(reviewed_);
  const Index steps = totals_.steps - reviewed_.steps;
  if (ranks.front().step.total() * static_cast<double>(steps) < kLeastSecondsReviewed) return;
  const auto bottleneck = find_bottleneck(ranks, compression_);
  const bool news = bottleneck && warned_.insert(bottleneck->kind).second;
  if (news || reviewed_.steps == kWarmUpSteps) show(ranks, steps);
  if (news) job_->log->warn("{}", bottleneck->message);
  reviewed_ = read();
}

void StepTimer::show(const std::vector<RankSplit>& ranks, Index steps) const {
  job_->log->info("Time of a step, as the mean of {}:\n{}", steps,
                  split_table(ranks, kMostRanksShown));
  if (ranks.size() > kMostRanksShown) job_->log->record(split_table(ranks, ranks.size()));
  // The rank that comes last waits for the exchanges alone, and not for other ranks.
  const StepSplit last = std::ranges::min(ranks, {}, [](const RankSplit& rank) {
                           return rank.step.statistics.seconds;
                         }).step;
  if (last.statistics.collectives == 0) return;
  job_->log->info(
      "Synchronising the statistics of batch norms and losses costs {} a step, or {:.1f}% of it.",
      duration(last.statistics.seconds), 100 * last.statistics.seconds / last.total());
}

}  // namespace lockstep::run
