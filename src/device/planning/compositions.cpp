#include "device/planning/compositions.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "lockstep/base/tree.hpp"
#include "lockstep/device/kernels/lane_sum.hpp"

#include "device/equivalence.hpp"
#include "device/kernels/patches.hpp"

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

class Lowered final : public ConvKernel {
 public:
  Lowered(const ConvProblem& problem, SharedKernel products)
      : problem_(problem),
        products_(std::move(products)),
        patch_bytes_(aligned(problem.lanes * patch_bytes(problem))) {
    const ConvProblem sliced = products_of(problem);
    extent_ = {.lanes = problem.lanes,
               .slices = sliced.lanes / problem.lanes,
               .rows = problem.shape.out_channels,
               .columns = sliced.shape.in_channels,
               .kept_columns = window_size(problem.shape)};
    if (extent_.slices > 1 || extent_.columns != extent_.kept_columns) {
      slice_bytes_ = aligned(sliced.lanes * LaneBytes::of(sliced).result);
    }
  }

  std::size_t workspace_bytes() const override {
    return patch_bytes_ + slice_bytes_ + products_->workspace_bytes();
  }
  std::string describe() const override {
    return fmt::format("{}{}{}", products_->describe(), patch_bytes_ > 0 ? " on patches" : "",
                       extent_.slices > 1 ? fmt::format(", {} slices a lane", extent_.slices) : "");
  }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    auto* patches = static_cast<std::byte*>(operands.workspace);
    auto* slices = reinterpret_cast<float*>(patches + patch_bytes_);
    if (patch_bytes_ > 0) gather_patches(queue, problem_, operands.first, patches);
    products_->run(queue, {.first = patch_bytes_ > 0 ? patches : operands.first,
                           .second = operands.second,
                           .result = slice_bytes_ > 0 ? slices : operands.result,
                           .workspace = patches + patch_bytes_ + slice_bytes_});
    if (slice_bytes_ > 0) add_slices(queue, extent_, slices, static_cast<float*>(operands.result));
  }

 private:
  ConvProblem problem_;
  SharedKernel products_;
  SliceExtent extent_;
  std::size_t patch_bytes_;
  std::size_t slice_bytes_ = 0;
};

}  // namespace

SharedKernel in_turns(const ConvProblem& problem, Index step, const Algorithm& algorithm) {
  if (step >= problem.lanes) return algorithm(problem.lanes);
  return std::make_shared<InTurns>(problem, step, algorithm);
}

SharedKernel summed(const ConvProblem& problem, const Algorithm& parts) {
  return std::make_shared<Summed>(problem, parts);
}

std::size_t patch_bytes(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  return shape.pointwise() ? 0 : patch_rows(shape) * patch_columns(shape) * size_of(problem.dtype);
}

ConvProblem products_of(const ConvProblem& problem) {
  // With this many tiles a lane, eight lanes give each multiprocessor of a large GPU about one.
  constexpr Index kTile = 128;
  constexpr Index kTilesWanted = 16;
  constexpr Index kFewestRows = 512;

  const ConvShape& shape = problem.shape;
  const Index columns = shape.pointwise() ? shape.in_channels : patch_columns(shape);
  const Index tiles = ceil_div(shape.out_channels, kTile) * ceil_div(columns, kTile);
  Index rows = patch_rows(shape);
  Index slices = 1;
  while (slices * tiles < kTilesWanted && rows % 2 == 0 && rows / 2 >= kFewestRows) {
    slices *= 2;
    rows /= 2;
  }
  return {ConvPass::weight_gradient,
          {.samples = rows, .in_channels = columns, .out_channels = shape.out_channels},
          problem.dtype,
          problem.lanes * slices};
}

SharedKernel lowered(const ConvProblem& problem, SharedKernel products) {
  return std::make_shared<Lowered>(problem, std::move(products));
}

}  // namespace lockstep::device
