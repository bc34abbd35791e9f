#include "device/planning/compositions.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "lockstep/base/tree.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/lane_sum.hpp"

#include "device/equivalence.hpp"
#include "device/kernels/slices.hpp"

namespace lockstep::device {
namespace {

std::size_t aligned(std::size_t bytes) {
  return round_up(static_cast<Index>(bytes), kAlignment);
}

class InTurns final : public ConvKernel {
 public:
  InTurns(const ConvProblem& problem, Index step, const Algorithm& algorithm)
      : bytes_(LaneBytes::of(problem)),
        lanes_(problem.lanes),
        step_(step),
        full_(algorithm(step)),
        rest_(lanes_ % step == 0 ? full_ : algorithm(lanes_ % step)) {}

  std::size_t workspace_bytes() const override {
    return std::max(full_->workspace_bytes(), rest_->workspace_bytes());
  }
  std::size_t extra_traffic() const override {
    const Index calls = ceil_div(lanes_, step_);
    return calls * full_->extra_traffic() +
           (bytes_.shares_second ? (calls - 1) * bytes_.second : 0);
  }
  std::string describe() const override {
    return fmt::format("{} calls of {}", ceil_div(lanes_, step_), full_->describe());
  }
  void run(const Queue& queue, const ConvOperands& operands) const override {
    for (Index lane = 0; lane < lanes_; lane += step_) {
      (lane + step_ <= lanes_ ? full_ : rest_)->run(queue, bytes_.from_lane(operands, lane));
    }
  }

 private:
  LaneBytes bytes_;
  Index lanes_;
  Index step_;
  SharedKernel full_;
  SharedKernel rest_;
};

class Summed final : public ConvKernel {
 public:
  Summed(const ConvProblem& problem, const Algorithm& parts)
      : problem_(problem),
        tree_bytes_(sum_lanes_scratch_bytes(problem.lanes, problem.shape.weight_size())) {
    prepare_subtrees(problem.lanes, parts);
  }

  std::size_t workspace_bytes() const override {
    std::size_t most = 0;
    for (const auto& [lanes, kernel] : parts_) most = std::max(most, kernel->workspace_bytes());
    return tree_bytes_ + most;
  }
  std::string describe() const override { return parts_.rbegin()->second->describe(); }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    const auto form = [&](Range lanes, float* parts) {
      ConvOperands some = LaneBytes::of(problem_).from_lane(operands, lanes.begin);
      some.result = parts;
      some.workspace = static_cast<std::byte*>(operands.workspace) + tree_bytes_;
      parts_.at(lanes.size())->run(queue, some);
    };
    sum_lanes(queue, problem_.lanes, problem_.shape.weight_size(), form,
              static_cast<float*>(operands.result), operands.workspace);
  }

 private:
  /// For each size of run that sum_lanes will ask for.
  void prepare_subtrees(Index lanes, const Algorithm& parts) {
    if (lanes > kLanesAtOnce) {
      prepare_subtrees(left_lanes(lanes), parts);
      prepare_subtrees(lanes - left_lanes(lanes), parts);
    } else if (!parts_.contains(lanes)) {
      parts_[lanes] = parts(lanes);
    }
  }

  ConvProblem problem_;
  std::size_t tree_bytes_;
  std::map<Index, SharedKernel> parts_;
};

class Sliced final : public ConvKernel {
 public:
  Sliced(const ConvProblem& problem, Index slices, SharedKernel kernel)
      : problem_(problem),
        slices_(slices),
        slice_bytes_(aligned(problem.lanes * slices * LaneBytes::of(problem).result)),
        kernel_(std::move(kernel)) {}

  std::size_t workspace_bytes() const override { return slice_bytes_ + kernel_->workspace_bytes(); }
  std::string describe() const override {
    return fmt::format("{}, {} slices a lane", kernel_->describe(), slices_);
  }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    auto* spare = static_cast<std::byte*>(operands.workspace);
    kernel_->run(queue, {operands.first, operands.second, spare, spare + slice_bytes_});
    add_slices(queue, problem_.lanes, slices_, problem_.shape.weight_size(),
               reinterpret_cast<const float*>(spare), static_cast<float*>(operands.result));
  }

 private:
  ConvProblem problem_;
  Index slices_;
  std::size_t slice_bytes_;
  SharedKernel kernel_;
};

class Widened final : public ConvKernel {
 public:
  Widened(const ConvProblem& problem, SharedKernel kernel)
      : dtype_(problem.dtype),
        inputs_(problem.lanes * problem.shape.input_size()),
        outputs_(problem.lanes * problem.shape.output_size()),
        kernel_(std::move(kernel)) {}

  std::size_t workspace_bytes() const override {
    return bytes_of(inputs_) + bytes_of(outputs_) + kernel_->workspace_bytes();
  }
  std::string describe() const override { return kernel_->describe() + ", on copies in fp32"; }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    auto* input = static_cast<std::byte*>(operands.workspace);
    std::byte* output = input + bytes_of(inputs_);
    convert(queue, operands.first, dtype_, input, DType::f32, inputs_);
    convert(queue, operands.second, dtype_, output, DType::f32, outputs_);
    kernel_->run(queue, {input, output, operands.result, output + bytes_of(outputs_)});
  }

 private:
  static std::size_t bytes_of(Index floats) { return aligned(floats * sizeof(float)); }

  DType dtype_;
  Index inputs_;
  Index outputs_;
  SharedKernel kernel_;
};

}  // namespace

SharedKernel in_turns(const ConvProblem& problem, Index step, const Algorithm& algorithm) {
  if (step >= problem.lanes) return algorithm(problem.lanes);
  return std::make_shared<InTurns>(problem, step, algorithm);
}

SharedKernel summed(const ConvProblem& problem, const Algorithm& parts) {
  return std::make_shared<Summed>(problem, parts);
}

SharedKernel lane_by_lane(const ConvProblem& problem, const SharedKernel& one_lane) {
  const Algorithm in_turn = [&](Index lanes) {
    return in_turns(with_lanes(problem, lanes), 1, [&](Index) { return one_lane; });
  };
  return problem.pass == ConvPass::weight_gradient ? summed(problem, in_turn)
                                                   : in_turn(problem.lanes);
}

ConvProblem slices_as_lanes(const ConvProblem& problem) {
  // With this many tiles a lane, eight lanes give each multiprocessor of a large GPU about one.
  constexpr Index kTile = 128;
  constexpr Index kTilesWanted = 16;
  constexpr Index kFewestRows = 512;

  const ConvShape& shape = problem.shape;
  const Index tiles = ceil_div(shape.out_channels, kTile) * ceil_div(shape.in_channels, kTile);
  Index rows = shape.output_pixels();
  Index slices = 1;
  while (slices * tiles < kTilesWanted && rows % 2 == 0 && rows / 2 >= kFewestRows) {
    slices *= 2;
    rows /= 2;
  }
  return {ConvPass::weight_gradient,
          {.samples = rows, .in_channels = shape.in_channels, .out_channels = shape.out_channels},
          problem.dtype,
          problem.lanes * slices};
}

SharedKernel sliced(const ConvProblem& problem, SharedKernel slices) {
  const Index count = slices_as_lanes(problem).lanes / problem.lanes;
  return count == 1 ? slices : std::make_shared<Sliced>(problem, count, std::move(slices));
}

SharedKernel widened(const ConvProblem& problem, SharedKernel in_fp32) {
  return std::make_shared<Widened>(problem, std::move(in_fp32));
}

}  // namespace lockstep::device
