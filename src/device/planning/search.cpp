#include "device/planning/search.hpp"

#include <limits>
#include <optional>
#include <utility>

#include "device/equivalence.hpp"
#include "device/planning/timing.hpp"

namespace lockstep::device {
namespace {

constexpr std::size_t kMostOthers = 32;
constexpr int kMostMatches = 6;
/// The time to search among other candidates for one problem. Once it is spent, the search ends at
/// its first match.
constexpr auto kSearchTime = std::chrono::milliseconds(120);
/// After this much searching in all, our first kernel serves. Evaluating images at their own sizes
/// asks for new shapes without end.
constexpr auto kAllSearchTime = std::chrono::seconds(10);

}  // namespace

double time_kernel(Device& device, const ConvKernel& kernel, const ConvOperands& operands) {
  return time_in_program(device, [&](const Queue& queue) { kernel.run(queue, operands); });
}

/// Proves candidates by their numbers, which count our own first.
class KernelSearch::Trial {
 public:
  Trial(Device& device, const Candidates& candidates)
      : device_(device),
        candidates_(candidates),
        equivalence_(device, candidates.problem, !candidates.own.empty()) {}

  bool exists(std::size_t number) {
    if (number < candidates_.own.size()) return true;
    if (!others_) others_ = candidates_.others();
    return number - candidates_.own.size() < std::min(others_->size(), kMostOthers);
  }

  /// Null unless the candidate gives the right bits.
  SharedKernel proved(std::size_t number) {
    if (!exists(number)) return nullptr;
    const ConvKernel& reference = *candidates_.lane_by_lane;
    if (number < candidates_.own.size()) return own_proved(reference, candidates_.own[number]);
    try {
      SharedKernel kernel = others_->at(number - candidates_.own.size())(candidates_.problem.lanes);
      return equivalence_.holds(reference, *kernel) ? kernel : nullptr;
    } catch (const Refusal&) {
      return nullptr;
    }
  }

  double seconds(const Stopwatch& stopwatch, const ConvKernel& kernel) {
    try {
      return stopwatch(device_, kernel, equivalence_.operands_for(kernel));
    } catch (const Refusal&) {
      return std::numeric_limits<double>::infinity();
    }
  }

 private:
  /// They add in one order by construction, so what is left to find is a wrong or missing term.
  SharedKernel own_proved(const ConvKernel& reference, const SharedKernel& kernel) {
    if (equivalence_.holds_on(Probe::random, reference, *kernel)) return kernel;
    throw Failure("{} and {} give different results on the {}, in the {}. {}", kernel->describe(),
                  reference.describe(), device_.info().model, to_string(candidates_.problem),
                  kOwnKernelRemedy);
  }

  Device& device_;
  const Candidates& candidates_;
  Equivalence equivalence_;
  std::optional<std::vector<Algorithm>> others_;
};

SharedKernel KernelSearch::fastest(const Candidates& candidates) {
  Trial trial(device_, candidates);
  SharedKernel kernel = choose(trial, candidates);
  device_.synchronize();
  return kernel;
}

SharedKernel KernelSearch::choose(Trial& trial, const Candidates& candidates) {
  if (!timed_) {
    for (std::size_t i = 0; trial.exists(i); ++i) {
      if (SharedKernel kernel = trial.proved(i)) return kernel;
    }
    return candidates.lane_by_lane;
  }
  if (const auto stored = choices_.find(candidates.problem); stored != choices_.end()) {
    if (stored->second == kLaneByLane) return candidates.lane_by_lane;
    if (SharedKernel kernel = trial.proved(stored->second)) return kernel;
  }
  return !candidates.own.empty() && spent_ > kAllSearchTime ? trial.proved(0)
                                                            : search(trial, candidates);
}

SharedKernel KernelSearch::search(Trial& trial, const Candidates& candidates) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  // A candidate may need a search of its own, whose time counts once.
  const auto spent_before = spent_;
  const std::size_t own = candidates.own.size();
  SharedKernel best = candidates.lane_by_lane;
  int choice = kLaneByLane;
  // Calls for each lane cannot beat our own kernels, and are timed only if another call matches.
  std::optional<double> best_seconds;
  if (own > 0) best_seconds = std::numeric_limits<double>::infinity();
  int matches = 0;
  for (std::size_t i = 0; matches < kMostMatches && trial.exists(i); ++i) {
    // A library's first choice for all lanes always has its turn.
    if (i > own + 1 && best_seconds && Clock::now() > start + kSearchTime) break;
    const SharedKernel kernel = trial.proved(i);
    if (!kernel) continue;
    if (i >= own) ++matches;
    if (!best_seconds) best_seconds = trial.seconds(stopwatch_, *best);
    if (const double seconds = trial.seconds(stopwatch_, *kernel); seconds < *best_seconds) {
      best = kernel;
      choice = static_cast<int>(i);
      best_seconds = seconds;
    }
  }
  choices_[candidates.problem] = choice;
  spent_ = spent_before + (Clock::now() - start);
  return best;
}

}  // namespace lockstep::device
