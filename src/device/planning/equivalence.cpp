#include "lockstep/device/equivalence.hpp"

#include "lockstep/device/kernels/copy.hpp"

#include "device/kernels/probes.hpp"

namespace lockstep::device {
namespace {

struct Patterns {
  ProbePattern first{.seed = 1};
  ProbePattern second{.seed = 2};
};

Patterns patterns_of(Probe probe, const ConvProblem& problem) {
  Patterns patterns;
  if (probe == Probe::random) return patterns;
  auto& [first, second] = patterns;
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

Equivalence::Equivalence(Device& device, const ConvProblem& problem)
    : device_(device),
      problem_(problem),
      first_bytes_(problem.lanes * LaneBytes::of(problem).first),
      second_bytes_((LaneBytes::of(problem).shares_second ? 1 : problem.lanes) *
                    LaneBytes::of(problem).second),
      result_bytes_(problem.lanes * LaneBytes::of(problem).result),
      first_(device.allocate(first_bytes_)),
      second_(device.allocate(second_bytes_)),
      expected_(device.allocate(result_bytes_)),
      actual_(device.allocate(result_bytes_)),
      differs_(device.allocate(1)),
      workspace_(device.allocate(workspace_bytes_)) {}

bool Equivalence::holds(const ConvKernel& reference, const ConvKernel& candidate) {
  const bool sums_taps = problem_.pass != ConvPass::weight_gradient &&
                         problem_.shape.kernel_height * problem_.shape.kernel_width > 1;
  return holds_on(Probe::cancelling, reference, candidate) &&
         (!sums_taps || holds_on(Probe::cancelling_taps, reference, candidate)) &&
         holds_on(Probe::random, reference, candidate);
}

bool Equivalence::holds_on(Probe probe, const ConvKernel& reference, const ConvKernel& candidate) {
  const Queue queue = device_.queue();
  make_inputs(probe);
  fill_bytes(queue, expected_.get(), std::byte{0xff}, result_bytes_);
  fill_bytes(queue, actual_.get(), std::byte{0x7f}, result_bytes_);
  fill_bytes(queue, differs_.get(), std::byte{0}, 1);

  ConvOperands operands = operands_for(reference);
  operands.result = expected_.get();
  reference.run(queue, operands);
  candidate.run(queue, operands_for(candidate));

  flag_difference(queue, expected_.get(), actual_.get(), result_bytes_, differs_.get());
  std::byte differs{};
  device_.download({&differs, 1}, differs_.get());
  return differs == std::byte{0};
}

ConvOperands Equivalence::operands_for(const ConvKernel& kernel) {
  if (kernel.workspace_bytes() > workspace_bytes_) {
    device_.synchronize();
    workspace_.reset();
    workspace_ = device_.allocate(kernel.workspace_bytes());
    workspace_bytes_ = kernel.workspace_bytes();
  }
  fill_bytes(device_.queue(), workspace_.get(), std::byte{0xff}, kernel.workspace_bytes());
  return {first_.get(), second_.get(), actual_.get(), workspace_.get()};
}

void Equivalence::make_inputs(Probe probe) {
  const Patterns patterns = patterns_of(probe, problem_);
  fill_probe(device_.queue(), patterns.first, problem_.dtype, first_.get(), first_bytes_);
  fill_probe(device_.queue(), patterns.second, problem_.dtype, second_.get(), second_bytes_);
}

}  // namespace lockstep::device
