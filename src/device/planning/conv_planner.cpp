#include "device/planning/conv_planner.hpp"

#include <algorithm>
#include <chrono>
#include <limits>
#include <tuple>
#include <utility>

#include "device/kernel_cache.hpp"
#include "device/kernels/depthwise.hpp"
#include "device/kernels/direct_convolution.hpp"
#include "device/planning/compositions.hpp"
#include "device/planning/timing.hpp"

namespace lockstep::device {
namespace {

using Clock = std::chrono::steady_clock;

/// A weight gradient goes through its patch matrix up to this size a lane, since all lanes then
/// share one call. A larger lane fills the GPU by itself, and prefers a library's convolution.
constexpr std::size_t kSmallPatchBytes = std::size_t{64} << 20U;
/// The patches that one call may hold, unless a single lane has more.
constexpr std::size_t kPatchBytesAtOnce = std::size_t{256} << 20U;

constexpr std::size_t kMostCandidates = 32;
constexpr int kMostMatches = 6;
/// The time to search for one problem's kernel. Once it is spent, the search ends at its first
/// match.
constexpr auto kSearchTime = std::chrono::milliseconds(120);

}  // namespace

double time_kernel(Device& device, const ConvKernel& kernel, const ConvOperands& operands) {
  return time_in_program(device, [&](const Queue& queue) { kernel.run(queue, operands); });
}

ConvPlanner::ConvPlanner(Device& device, Library products, Library convolutions,
                         Stopwatch stopwatch)
    : device_(device),
      products_(std::move(products)),
      convolutions_(std::move(convolutions)),
      stopwatch_(std::move(stopwatch)) {}

SharedKernel ConvPlanner::plan(const ConvProblem& problem) {
  if (const ConvProblem lane = with_lanes(problem, 1); !checked_.contains(lane)) {
    forget_unused(library_kernels_);
    forget_unused(references_, &Reference::kernel);
    require_right(lane);
    checked_.insert(lane);
  }
  const Algorithm fastest = [&](Index lanes) {
    return results_by_lane(with_lanes(problem, lanes), &ConvPlanner::from_libraries);
  };
  if (problem.pass != ConvPass::weight_gradient) return fastest(problem.lanes);
  SharedKernel& kernel = weight_gradients_[problem];
  if (!kernel) kernel = summed(problem, fastest);
  return kernel;
}

void ConvPlanner::require_right(const ConvProblem& lane) {
  const SharedKernel kernel = results_by_lane(lane, &ConvPlanner::reference_in_turns);
  if (!Equivalence(device_, lane).holds_on(Probe::integers, *direct_convolution(lane), *kernel)) {
    throw Failure(
        "{} gives wrong sums of small integers on the {}, in the {}. Nothing can be trained on "
        "that. Try another GPU or another version of the library, and please report it.",
        kernel->describe(), device_.info().model, to_string(lane));
  }
}

SharedKernel ConvPlanner::results_by_lane(const ConvProblem& problem, LibraryCall call) {
  if (suits_depthwise_kernel(problem)) return depthwise_convolution(problem);
  if (problem.pass != ConvPass::weight_gradient) return (this->*call)(problem);
  const std::size_t bytes = patch_bytes(problem);
  if (problem.shape.groups > 1 || (bytes > kSmallPatchBytes && reference_for(problem).kernel)) {
    return (this->*call)(problem);
  }
  const Index step = bytes == 0 ? problem.lanes : static_cast<Index>(kPatchBytesAtOnce / bytes);
  return in_turns(problem, std::max<Index>(step, 1), [&](Index lanes) {
    const ConvProblem some = with_lanes(problem, lanes);
    return lowered(some, (this->*call)(products_of(some)));
  });
}

SharedKernel ConvPlanner::reference_in_turns(const ConvProblem& problem) {
  const SharedKernel& reference = reference_for(problem).kernel;
  if (!reference) return direct_convolution(problem);
  return in_turns(problem, 1, [&](Index) { return reference; });
}

SharedKernel ConvPlanner::from_libraries(const ConvProblem& problem) {
  // A reference that was in both caches would always look used.
  if (problem.lanes == 1 && reference_for(problem).kernel) return reference_for(problem).kernel;
  SharedKernel& kernel = library_kernels_[problem];
  if (kernel) return kernel;
  const Reference& reference = reference_for(problem);
  kernel = reference.kernel ? fastest_match(problem, reference) : direct_convolution(problem);
  return kernel;
}

const ConvPlanner::Reference& ConvPlanner::reference_for(const ConvProblem& problem) {
  const ConvProblem lane = with_lanes(problem, 1);
  if (const auto known = references_.find(lane); known != references_.end()) return known->second;
  Reference reference;
  if (lane.shape.pointwise()) reference = first_that_repeats(products_, lane);
  if (!reference.kernel) reference = first_that_repeats(convolutions_, lane);
  if (!reference.kernel) digests_[lane] = "direct sums";
  return references_[lane] = std::move(reference);
}

ConvPlanner::Reference ConvPlanner::first_that_repeats(const Library& library,
                                                       const ConvProblem& lane) {
  const std::vector<Algorithm> algorithms = library(lane);
  if (algorithms.empty()) return {};
  Equivalence equivalence(device_, lane);
  for (const Algorithm& algorithm : algorithms) {
    try {
      const SharedKernel kernel = algorithm(1);
      Hasher digest;
      if (!equivalence.holds(*kernel, *kernel, &digest)) continue;
      digests_[lane] = fmt::format("{} ({:.12})", kernel->describe(), digest.hex());
      return {algorithm, kernel, &library};
    } catch (const Refusal&) {
      continue;
    }
  }
  return {};
}

SharedKernel ConvPlanner::fastest_match(const ConvProblem& problem, const Reference& reference) {
  std::vector<Algorithm> candidates = (*reference.library)(problem);
  // The reference's own algorithm is the likeliest to match.
  candidates.insert(candidates.begin(), reference.algorithm);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  SharedKernel lane_by_lane = reference_in_turns(problem);

  const auto stored = choices_.find(problem);
  if (stored != choices_.end() && stored->second == kLaneByLane) return lane_by_lane;
  Equivalence equivalence(device_, problem);
  const Proof if_equal = [&](std::size_t i) -> SharedKernel {
    try {
      SharedKernel kernel = i < candidates.size() ? candidates[i](problem.lanes) : nullptr;
      return kernel && equivalence.holds(*lane_by_lane, *kernel) ? kernel : nullptr;
    } catch (const Refusal&) {
      return nullptr;
    }
  };
  SharedKernel best = stored != choices_.end() ? if_equal(stored->second) : nullptr;
  if (!best) {
    std::tie(best, choices_[problem]) =
        search(candidates.size(), if_equal, lane_by_lane, equivalence);
  }
  device_.synchronize();
  return best;
}

std::pair<SharedKernel, int> ConvPlanner::search(std::size_t candidates, const Proof& if_equal,
                                                 const SharedKernel& lane_by_lane,
                                                 Equivalence& equivalence) {
  const auto deadline = Clock::now() + kSearchTime;
  const auto seconds = [&](const ConvKernel& kernel) {
    try {
      return stopwatch_(device_, kernel, equivalence.operands_for(kernel));
    } catch (const Refusal&) {
      return std::numeric_limits<double>::infinity();
    }
  };
  std::pair best(lane_by_lane, kLaneByLane);
  double best_seconds = 0;
  int matches = 0;
  for (std::size_t i = 0; i < candidates && matches < kMostMatches; ++i) {
    // The library's first choice for all lanes always has its turn.
    if (i > 1 && matches > 0 && Clock::now() > deadline) break;
    const SharedKernel kernel = if_equal(i);
    if (!kernel) continue;
    if (matches++ == 0) best_seconds = seconds(*lane_by_lane);
    if (const double time = seconds(*kernel); time < best_seconds) {
      best = {kernel, static_cast<int>(i)};
      best_seconds = time;
    }
  }
  return best;
}

}  // namespace lockstep::device
