#include "lockstep/data/loader/costs.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "lockstep/base/numbers.hpp"

namespace lockstep::data {
namespace {

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return real(time.tv_sec) + real(time.tv_nsec) * 1e-9;
}

struct Moment {
  double cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
  double wall = read_clock(CLOCK_MONOTONIC);
};

double clock_overhead() {
  std::array<double, 101> times{};
  for (double& time : times) {
    const Moment first;
    time = Moment().cpu - first.cpu;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Takes the costs of the thread that makes it, for as long as it lives.
class Meter {
 public:
  Meter(std::string_view stage, double overhead) : stage_(stage), overhead_(overhead) {
    running() = this;
  }
  ~Meter() { running() = nullptr; }
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  static Meter*& running() {
    thread_local Meter* meter = nullptr;
    return meter;
  }

  /// Ends the stage in hand, which decoded `sample` unless that is negative, and returns its name.
  std::string_view turn_to(std::string_view stage, Index sample = -1) {
    const Moment began = std::exchange(since_, {});
    const double cpu = std::max(since_.cpu - began.cpu - overhead_, 0.0);
    StageCost& cost = costs_.stage(stage_);
    cost.cpu_seconds += cpu;
    cost.seconds += std::max(since_.wall - began.wall - overhead_, cpu);
    if (sample >= 0) costs_.note_file(sample, cpu);
    return std::exchange(stage_, stage);
  }

  const Costs& finish() {
    turn_to(stage_);
    return costs_;
  }

 private:
  std::string_view stage_;
  double overhead_;
  Costs costs_;
  Moment since_;
};

}  // namespace

StageCost& Costs::stage(std::string_view name) {
  const auto found = std::ranges::find(stages, name, &StageCost::name);
  return found != stages.end() ? *found : stages.emplace_back(StageCost{name});
}

void Costs::note_file(Index sample, double cpu_seconds) {
  double& least = files.try_emplace(sample, cpu_seconds).first->second;
  least = std::min(least, cpu_seconds);
}

Timed::Timed(std::string_view name, Index sample) : sample_(sample) {
  if (Meter* meter = Meter::running()) outer_ = meter->turn_to(name);
}

Timed::~Timed() {
  if (Meter* meter = Meter::running()) meter->turn_to(outer_, sample_);
}

MeteredFeed::MeteredFeed(const Feed& feed) : feed_(&feed), overhead_(clock_overhead()) {}

void MeteredFeed::fill(Index step, Index position, SampleBytes out) const {
  Meter meter(kOtherWork, overhead_);
  feed_->fill(step, position, out);
  add(meter.finish());
}

void MeteredFeed::read_ahead(Index step, Index position) const {
  Meter meter(kReading, overhead_);
  feed_->read_ahead(step, position);
  add(meter.finish());
}

Costs MeteredFeed::costs() const {
  const std::scoped_lock lock(mutex_);
  return costs_;
}

void MeteredFeed::add(const Costs& costs) const {
  const std::scoped_lock lock(mutex_);
  for (const StageCost& more : costs.stages) {
    StageCost& total = costs_.stage(more.name);
    total.cpu_seconds += more.cpu_seconds;
    total.seconds += more.seconds;
  }
  for (const auto& [sample, cpu_seconds] : costs.files) costs_.note_file(sample, cpu_seconds);
}

}  // namespace lockstep::data
