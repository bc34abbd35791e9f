#include "device/equivalence.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "lockstep/device/kernels/copy.hpp"

#include "device/kernels/probes.hpp"

namespace lockstep::device {
namespace {

struct Patterns {
  ProbePattern first{.seed = 1};
  ProbePattern second{.seed = 2};
};

/// bf16 holds the integers up to 256. Long sums get few enough terms that this is eight standard
/// deviations, so no kernel has to round, not even a part of a sum.
float density_of_integers(const ConvProblem& problem) {
  constexpr double kMostVariance = 32 * 32;
  constexpr double kFull = 0.75;
  if (problem.pass == ConvPass::weight_gradient) return kFull;
  const ConvShape& shape = problem.shape;
  const Index results = problem.pass == ConvPass::forward ? shape.out_channels : shape.in_channels;
  const Index terms = shape.weight_size() / results;
  return static_cast<float>(std::min(kFull, std::sqrt(kMostVariance / static_cast<double>(terms))));
}

Patterns patterns_of(Probe probe, const ConvProblem& problem) {
  Patterns patterns;
  auto& [first, second] = patterns;
  if (probe == Probe::integers) first.density = second.density = density_of_integers(problem);
  if (probe == Probe::integers || probe == Probe::random) return patterns;
  // Large enough that fp16 can hold the rounding error of their products.
  first.top_exponent = second.top_exponent = 5;
  second.negated = true;

  const ConvShape& shape = problem.shape;
  const Index group_in = shape.in_channels / shape.groups;
  const Index group_out = shape.out_channels / shape.groups;
  const Index taps = shape.kernel_height * shape.kernel_width;
  const bool forward = problem.pass == ConvPass::forward;
  if (problem.pass == ConvPass::weight_gradient) {
    first.mirrored = {shape.samples, shape.input_size() / shape.samples};
    second.mirrored = {shape.samples, shape.output_size() / shape.samples};
  } else if (probe == Probe::cancelling_taps) {
    first.constant = forward ? Axis{shape.height * shape.width, shape.in_channels}
                             : Axis{shape.out_height() * shape.out_width(), shape.out_channels};
    second.mirrored = {taps, group_in};
  } else if (forward) {
    first.mirrored = second.mirrored = {group_in, 1};
  } else {
    first.mirrored = {group_out, 1};
    second.mirrored = {group_out, taps * group_in};
  }
  return patterns;
}

}  // namespace

LaneBytes LaneBytes::of(const ConvProblem& problem) {
  const std::size_t element = size_of(problem.dtype);
  const std::size_t input = problem.shape.input_size() * element;
  const std::size_t output = problem.shape.output_size() * element;
  const std::size_t weights = problem.shape.weight_size();
  if (problem.pass == ConvPass::forward) return {input, weights * element, output, true};
  if (problem.pass == ConvPass::data_gradient) return {output, weights * element, input, true};
  return {input, output, weights * sizeof(float), false};
}

ConvOperands LaneBytes::from_lane(const ConvOperands& operands, Index lane) const {
  return {static_cast<const std::byte*>(operands.first) + lane * first,
          static_cast<const std::byte*>(operands.second) + (shares_second ? 0 : lane * second),
          static_cast<std::byte*>(operands.result) + lane * result, operands.workspace};
}

Equivalence::Equivalence(Device& device, const ConvProblem& problem, bool lanes_added)
    : device_(device),
      problem_(problem),
      first_bytes_(problem.lanes * LaneBytes::of(problem).first),
      second_bytes_((LaneBytes::of(problem).shares_second ? 1 : problem.lanes) *
                    LaneBytes::of(problem).second),
      first_(device.allocate(first_bytes_)),
      second_(device.allocate(second_bytes_)),
      differs_(device.allocate(1)),
      workspace_(device.allocate(workspace_bytes_)) {
  const LaneBytes lane = LaneBytes::of(problem);
  std::vector<std::size_t> sizes;
  if (problem.fusion != ConvFusion{}) sizes = norms_.emplace(device, problem).output_bytes();
  sizes.insert(sizes.begin(),
               (lanes_added && !lane.shares_second ? 1 : problem.lanes) * lane.result);
  for (const std::size_t bytes : sizes)
    outputs_.push_back({bytes, device.allocate(bytes), device.allocate(bytes)});
}

bool Equivalence::holds(const ConvKernel& reference, const ConvKernel& candidate, Hasher* digest) {
  const bool sums_taps = problem_.pass != ConvPass::weight_gradient &&
                         problem_.shape.kernel_height * problem_.shape.kernel_width > 1;
  for (const Probe probe : {Probe::cancelling, Probe::cancelling_taps, Probe::random}) {
    if (probe == Probe::cancelling_taps && !sums_taps) continue;
    if (!holds_on(probe, reference, candidate)) return false;
    if (digest == nullptr) continue;
    std::vector<std::byte> result(outputs_[0].bytes);
    device_.download(result, outputs_[0].expected.get());
    digest->add(result);
  }
  return true;
}

bool Equivalence::holds_on(Probe probe, const ConvKernel& reference, const ConvKernel& candidate) {
  const Queue queue = device_.queue();
  make_inputs(probe);
  fill_bytes(queue, differs_.get(), std::byte{0}, 1);
  for (const auto& [bytes, expected, actual] : outputs_) {
    fill_bytes(queue, expected.get(), std::byte{0xff}, bytes);
    fill_bytes(queue, actual.get(), std::byte{0x7f}, bytes);
  }
  reference.run(queue, operands_into(&Output::expected, reference));
  candidate.run(queue, operands_for(candidate));

  const DType dtype = problem_.pass == ConvPass::weight_gradient ? DType::f32 : problem_.dtype;
  for (const auto& [bytes, expected, actual] : outputs_) {
    if (probe == Probe::integers) {
      flag_unequal(queue, dtype, expected.get(), actual.get(), bytes, differs_.get());
    } else {
      flag_difference(queue, expected.get(), actual.get(), bytes, differs_.get());
    }
  }
  std::byte differs{};
  device_.download({&differs, 1}, differs_.get());
  return differs == std::byte{0};
}

ConvOperands Equivalence::operands_for(const ConvKernel& kernel) {
  return operands_into(&Output::actual, kernel);
}

ConvOperands Equivalence::operands_into(Memory Output::* side, const ConvKernel& kernel) {
  if (kernel.workspace_bytes() > workspace_bytes_) {
    device_.synchronize();
    workspace_.reset();
    workspace_ = device_.allocate(kernel.workspace_bytes());
    workspace_bytes_ = kernel.workspace_bytes();
  }
  fill_bytes(device_.queue(), workspace_.get(), std::byte{0xff}, kernel.workspace_bytes());
  ConvOperands operands{first_.get(), second_.get(), (outputs_[0].*side).get(), workspace_.get()};
  std::vector<std::byte*> of_norms;
  for (const Output& output : std::span(outputs_).subspan(1))
    of_norms.push_back((output.*side).get());
  if (norms_) norms_->add_to(operands, of_norms);
  return operands;
}

void Equivalence::make_inputs(Probe probe) {
  const Patterns patterns = patterns_of(probe, problem_);
  fill_probe(device_.queue(), patterns.first, problem_.dtype, first_.get(), first_bytes_);
  fill_probe(device_.queue(), patterns.second, problem_.dtype, second_.get(), second_bytes_);
}

}  // namespace lockstep::device
