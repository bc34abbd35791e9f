#include "device/planning/conv_planner.hpp"

#include <utility>

#include "device/equivalence.hpp"
#include "device/kernel_cache.hpp"
#include "device/kernels/depthwise.hpp"
#include "device/kernels/direct_convolution.hpp"
#include "device/planning/compositions.hpp"
#include "device/planning/norm_fusion.hpp"

namespace lockstep::device {

ConvPlanner::ConvPlanner(Device& device, KernelSources sources, Stopwatch stopwatch, bool timed)
    : device_(device), sources_(std::move(sources)), search_(device, std::move(stopwatch), timed) {}

SharedKernel ConvPlanner::plan(const ConvProblem& problem) {
  if (const auto known = planned_.find(problem); known != planned_.end()) return known->second;
  const ConvProblem plain = without_fusion(problem);
  const ConvProblem lane = with_lanes(plain, 1);
  const SharedKernel own = own_reference(lane);
  if (!checked_.contains(lane)) {
    forget_unused(planned_);
    forget_unused(library_kernels_);
    forget_unused(references_, &Reference::kernel);
    require_right(lane, own);
    checked_.insert(lane);
  }
  if (own) return planned_[problem] = from_own(problem, own);
  const Algorithm fastest = [&](Index lanes) {
    return results_by_lane(with_lanes(plain, lanes), &ConvPlanner::from_libraries);
  };
  if (problem.pass == ConvPass::weight_gradient)
    return planned_[problem] = summed(problem, fastest);
  return with_norm_passes(problem, {}, fastest(problem.lanes));
}

SharedKernel ConvPlanner::own_reference(const ConvProblem& lane) const {
  if (!sources_.own || suits_depthwise_kernel(lane)) return nullptr;
  const std::vector<SharedKernel> kernels = sources_.own(lane);
  return kernels.empty() ? nullptr : kernels.front();
}

void ConvPlanner::require_right(const ConvProblem& lane, const SharedKernel& own) {
  const SharedKernel kernel = own ? own : results_by_lane(lane, &ConvPlanner::reference_in_turns);
  if (Equivalence(device_, lane).holds_on(Probe::integers, *direct_convolution(lane), *kernel))
    return;
  throw Failure(
      "{} gives wrong sums of small integers on the {}, in the {}. Nothing can be trained on that. "
      "{}",
      kernel->describe(), device_.info().model, to_string(lane),
      own ? kOwnKernelRemedy
          : "Try another GPU or another version of the library, and please report it.");
}

SharedKernel ConvPlanner::from_own(const ConvProblem& problem, const SharedKernel& reference) {
  return search_.fastest(
      {problem, with_norm_passes(problem, {}, lane_by_lane(without_fusion(problem), reference)),
       sources_.own(problem), [&] { return stand_ins(problem); }});
}

std::vector<Algorithm> ConvPlanner::stand_ins(const ConvProblem& problem) {
  if (problem.pass == ConvPass::weight_gradient) return {};
  // Inputs do not cancel after a norm, so a library's call has to be proved without one.
  if (const ConvProblem plain = without_fusion(problem); plain != problem) {
    return {[=, this](Index) { return with_norm_passes(problem, {}, plan(plain)); }};
  }
  return (problem.shape.pointwise() ? sources_.products : sources_.convolutions)(problem);
}

SharedKernel ConvPlanner::results_by_lane(const ConvProblem& problem, LibraryCall call) {
  if (suits_depthwise_kernel(problem)) return depthwise_convolution(problem);
  if (problem.pass != ConvPass::weight_gradient) return (this->*call)(problem);
  if (problem.shape.pointwise()) return sliced(problem, (this->*call)(slices_as_lanes(problem)));
  if (problem.dtype == DType::f32) return (this->*call)(problem);
  // cuDNN has no engine from 16 bits to fp32.
  return in_turns(problem, 1, [&](Index) {
    const ConvProblem lane = with_lanes(problem, 1);
    return widened(lane, (this->*call)({problem.pass, problem.shape, DType::f32}));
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
  if (!reference.kernel) return kernel = direct_convolution(problem);
  const auto others = [&] {
    std::vector<Algorithm> algorithms = (*reference.library)(problem);
    // The reference's own algorithm is the likeliest to match.
    algorithms.insert(algorithms.begin(), reference.algorithm);
    return algorithms;
  };
  return kernel = search_.fastest({problem, reference_in_turns(problem), {}, others});
}

const ConvPlanner::Reference& ConvPlanner::reference_for(const ConvProblem& problem) {
  const ConvProblem lane = with_lanes(problem, 1);
  if (const auto known = references_.find(lane); known != references_.end()) return known->second;
  Reference reference;
  if (lane.shape.pointwise()) reference = first_that_repeats(sources_.products, lane);
  if (!reference.kernel) reference = first_that_repeats(sources_.convolutions, lane);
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

}  // namespace lockstep::device
