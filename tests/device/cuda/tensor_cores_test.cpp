#include "device/cuda/tensor_cores.hpp"

#include <set>

#include <gmock/gmock.h>

#include "device/conv_check.hpp"
#include "device/exact_sums.hpp"
#include "device/planning/norm_fusion.hpp"
#include "support/cuda.hpp"

namespace lockstep::device::cuda {
namespace {

using testing::conv_shape;
using testing::kPasses;

class TensorCoresOnCuda : public testing::CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    gpu_ = open_cuda(0);
    if (tensor_core_kernels({.dtype = DType::f16}).empty())
      GTEST_SKIP() << "the GPU is older than sm_75";
  }

  /// The GPU's 16-bit types in turn.
  DType narrow_type(Index turn) const {
    return turn % 2 == 0 ? gpu_->info().native_dtype : DType::f16;
  }

  /// Every kernel for the problem, against one kernel lane by lane with the norms' passes apart.
  void expect_one_result(const ConvProblem& problem, Probe probe) {
    const SharedKernel reference =
        tensor_core_kernels(with_lanes(without_fusion(problem), 1)).back();
    const SharedKernel plain =
        with_norm_passes(problem, {}, lane_by_lane(without_fusion(problem), reference));
    Equivalence equivalence(*gpu_, problem, true);
    for (const SharedKernel& kernel : tensor_core_kernels(problem)) {
      EXPECT_TRUE(equivalence.holds_on(probe, *plain, *kernel))
          << kernel->describe() << " in the " << to_string(problem);
      tried_.insert(kernel->describe());
    }
  }

  std::unique_ptr<Device> gpu_;
  std::set<std::string> tried_;
};

ConvShape odd_shape(Random& random) {
  const auto up_to = [&](Index most) { return 1 + random.below(most); };
  // Now and then one side is large enough for several tiles, steps or slices.
  const Index large = random.below(8);
  const Index groups = random.chance(0.2) ? up_to(3) : 1;
  const auto channels = [&](bool many) {
    const Index count = up_to(many ? 150 : 12);
    return groups * (random.chance(0.4) ? round_up(count, 8) : count);
  };
  ConvShape shape{.samples = up_to(2),
                  .in_channels = channels(large == 0),
                  .out_channels = channels(large == 1),
                  .kernel_height = up_to(large == 2 ? 7 : 3),
                  .kernel_width = up_to(large == 2 ? 7 : 3),
                  .stride = up_to(large == 3 ? 4 : 2),
                  .groups = groups};
  shape.padding = random.below(std::max(shape.kernel_height, shape.kernel_width) / 2 + 2);
  const auto side = [&](Index taps) {
    return std::max<Index>(taps - 2 * shape.padding, 1) + random.below(large == 4 ? 30 : 6);
  };
  shape.height = side(shape.kernel_height);
  shape.width = side(shape.kernel_width);
  return shape;
}

TEST_F(TensorCoresOnCuda, FiveHundredOddShapesHaveExactSums) {
  for (Index trial = 0; trial < 500; ++trial) {
    Random random(0, trial, 0, "shape");
    const ConvShape shape = odd_shape(random);
    for (const ConvPass pass : kPasses) {
      const ConvProblem problem{pass, shape, narrow_type(trial), 1 + random.below(3)};
      const auto kernels = tensor_core_kernels(problem);
      ASSERT_TRUE(
          testing::has_exact_sums(*gpu_, problem, *kernels.at(random.below(std::ssize(kernels)))))
          << "trial " << trial;
    }
  }
}

TEST_F(TensorCoresOnCuda, ManySlicesOfManyLanesHaveExactSums) {
  const ConvProblem problem{ConvPass::weight_gradient, conv_shape(1, 67, 63, 8, 8), narrow_type(0),
                            8};
  for (const SharedKernel& kernel : tensor_core_kernels(problem, 32)) {
    EXPECT_THAT(kernel->describe(), ::testing::HasSubstr("8 slices a lane"));
    EXPECT_TRUE(testing::has_exact_sums(*gpu_, problem, *kernel));
  }
}

TEST_F(TensorCoresOnCuda, NoTileOrNumberOfLanesChangesABit) {
  Index turn = 0;
  for (const auto& [shape, lanes] : {std::pair(conv_shape(2, 9, 8, 40, 72, 3), 2),
                                     {conv_shape(2, 7, 5, 18, 30, 3, 2, 3), 3},
                                     {conv_shape(2, 20, 12, 3, 16, 7, 2), 1},
                                     {conv_shape(2, 33, 17, 8, 8), 8}}) {
    for (const ConvPass pass : kPasses) {
      const ConvProblem problem{pass, shape, narrow_type(turn++), lanes};
      expect_one_result(problem, Probe::cancelling);
      // Lanes that cancel leave so few bits that they add up alike in any order.
      if (pass == ConvPass::weight_gradient) expect_one_result(problem, Probe::random);
    }
  }
  using ::testing::Contains;
  using ::testing::HasSubstr;
  EXPECT_THAT(tried_, Contains(HasSubstr("128 x 128")));
  EXPECT_THAT(tried_, Contains(HasSubstr("2 slices a lane, 4 a block")));
}

TEST_F(TensorCoresOnCuda, NormsOnTheWayGiveTheBitsOfTheirOwnPasses) {
  Index turn = 0;
  for (const ConvShape& shape : {conv_shape(3, 7, 7, 72, 40), conv_shape(1, 3, 3, 16, 32, 1, 1, 2),
                                 conv_shape(1, 5, 6, 8, 16, 1, 2), conv_shape(2, 3, 3, 8, 5),
                                 conv_shape(2, 9, 8, 8, 16, 3)}) {
    for (const ConvPass pass : {ConvPass::forward, ConvPass::data_gradient}) {
      for (const NormUse use : {NormUse::inner, NormUse::block_end, NormUse::two_norms}) {
        const ConvFusion fusion{shape.visits_each_pixel_once(pass) ? use : NormUse::none, use};
        expect_one_result({pass, shape, narrow_type(turn++ / 6), 2, fusion}, Probe::random);
      }
    }
  }
  EXPECT_THAT(tried_,
              ::testing::Contains("Lockstep's tiles of 128 x 128, norm before, sums after"));
}

}  // namespace
}  // namespace lockstep::device::cuda
