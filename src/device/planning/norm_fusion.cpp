#include "device/planning/norm_fusion.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/device/kernels/norm_passes.hpp"

#include "device/kernels/probes.hpp"

namespace lockstep::device {
namespace {

/// The first operand or the result of a forward pass or a data gradient.
struct Side {
  Index lane_pixels;
  Index channels;
  Index elements;
  std::size_t bytes;

  static Side of(const ConvProblem& problem, bool first) {
    const ConvShape& shape = problem.shape;
    const bool input = first == (problem.pass == ConvPass::forward);
    const Index pixels = input ? shape.input_pixels() : shape.output_pixels();
    const Index channels = input ? shape.in_channels : shape.out_channels;
    const Index elements = problem.lanes * pixels * channels;
    return {pixels, channels, elements, elements * size_of(problem.dtype)};
  }
};

bool has_second_sums(const ConvProblem& problem) {
  return problem.pass == ConvPass::data_gradient && problem.fusion.after == NormUse::two_norms;
}

class WithNormPasses final : public ConvKernel {
 public:
  WithNormPasses(const ConvProblem& problem, const ConvFusion& absorbed, SharedKernel kernel)
      : problem_(problem),
        before_(problem.fusion.before != absorbed.before),
        after_(problem.fusion.after != absorbed.after),
        kernel_(std::move(kernel)) {}

  std::size_t workspace_bytes() const override { return kernel_->workspace_bytes(); }
  std::size_t extra_traffic() const override {
    // The gradient's sums write the result again, and a second norm's read that.
    const std::size_t passes_after =
        forward() ? 1 : 2 + static_cast<int>(has_second_sums(problem_));
    return kernel_->extra_traffic() + (before_ ? Side::of(problem_, true).bytes : 0) +
           (after_ ? passes_after * Side::of(problem_, false).bytes : 0);
  }
  std::string describe() const override {
    return fmt::format("{}{}{}", before_ ? "a norm's pass, then " : "", kernel_->describe(),
                       after_ ? ", then a norm's sums" : "");
  }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    const auto pass = [&](NormPass which, bool first, const NormOperands& on) {
      run_norm_pass(queue, which, problem_.dtype, problem_.lanes,
                    Side::of(problem_, first).lane_pixels, on);
    };
    if (before_)
      pass(forward() ? NormPass::output : NormPass::input_gradient, true, operands.before);
    kernel_->run(queue, operands);
    if (after_)
      pass(forward() ? NormPass::moments : NormPass::gradient_sums, false, operands.after);
  }

 private:
  bool forward() const { return problem_.pass == ConvPass::forward; }

  ConvProblem problem_;
  bool before_;
  bool after_;
  SharedKernel kernel_;
};

/// Each made-up tensor starts this many bytes after the one before, in one array of values.
constexpr std::size_t kProbeStagger = kAlignment;
constexpr std::size_t kProbeTensors = 7;

}  // namespace

SharedKernel with_norm_passes(const ConvProblem& problem, const ConvFusion& absorbed,
                              SharedKernel kernel) {
  if (problem.fusion == absorbed) return kernel;
  return std::make_shared<WithNormPasses>(problem, absorbed, std::move(kernel));
}

NormProbe::NormProbe(Device& device, const ConvProblem& problem)
    : problem_(problem), activations_(nullptr, nullptr), constants_(nullptr, nullptr) {
  const auto random = [&](DType dtype, std::size_t bytes) {
    const std::size_t all = bytes + kProbeTensors * kProbeStagger;
    Memory memory = device.allocate(all);
    fill_probe(device.queue(), {.seed = 3}, dtype, memory.get(), all);
    return memory;
  };
  const Side first = Side::of(problem, true);
  const Side result = Side::of(problem, false);
  activations_ = random(problem.dtype, std::max(first.bytes, result.bytes));
  constants_ = random(DType::f32,
                      kStatisticsRows * std::max(first.channels, result.channels) * sizeof(float));
}

std::vector<std::size_t> NormProbe::output_bytes() const {
  const Side first = Side::of(problem_, true);
  const Side result = Side::of(problem_, false);
  const auto [before, after] = problem_.fusion;
  const bool signs = before >= NormUse::block_end && problem_.pass == ConvPass::forward &&
                     first.channels % kWide == 0;
  const Index sums =
      problem_.lanes * ceil_div(result.lane_pixels, kChunkRows) * 2 * result.channels;
  return {before == NormUse::none ? 0 : first.bytes,
          signs ? static_cast<std::size_t>(first.elements / kWide) : 0,
          after == NormUse::none ? 0 : sums * sizeof(float),
          has_second_sums(problem_) ? sums * sizeof(float) : 0};
}

void NormProbe::add_to(ConvOperands& operands, const std::vector<std::byte*>& outputs) const {
  const auto tensor = [&](std::size_t i) { return activations_.get() + i * kProbeStagger; };
  const auto floats = [&](std::size_t i) {
    return reinterpret_cast<const float*>(constants_.get() + i * kProbeStagger);
  };
  const bool forward = problem_.pass == ConvPass::forward;
  NormOperands& before = operands.before;
  before = {.channels = Side::of(problem_, true).channels,
            .rectifies = true,
            .x = tensor(0),
            .statistics = floats(0),
            .shift = floats(1),
            .dy = tensor(1),
            .correction = floats(2),
            .result = outputs.at(0)};
  if (problem_.fusion.before != NormUse::none) operands.first = before.result;
  if (problem_.fusion.before >= NormUse::block_end && forward) {
    before.residual = tensor(2);
    before.signs = reinterpret_cast<std::uint8_t*>(outputs.at(1));
  }
  if (problem_.fusion.before == NormUse::two_norms && forward) {
    before.residual_statistics = floats(5);
    before.residual_shift = floats(6);
  }

  NormOperands& after = operands.after;
  after = {.channels = Side::of(problem_, false).channels,
           .rectifies = true,
           .x = forward ? operands.result : tensor(3),
           .statistics = floats(3),
           .shift = floats(4),
           .dy = operands.result,
           .result = operands.result,
           .chunks = reinterpret_cast<float*>(outputs.at(2))};
  if (problem_.fusion.after >= NormUse::block_end) {
    after.second_dy = tensor(4);
    after.signs = reinterpret_cast<std::uint8_t*>(tensor(5));
  }
  if (has_second_sums(problem_)) {
    after.residual = tensor(6);
    after.residual_statistics = floats(5);
    after.residual_shift = floats(6);
    after.residual_chunks = reinterpret_cast<float*>(outputs.at(3));
  }
}

}  // namespace lockstep::device
