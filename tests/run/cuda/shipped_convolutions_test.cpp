#include "support/shipped_convolutions.hpp"

#include <set>

#include "device/cuda/tensor_cores.hpp"
#include "device/exact_sums.hpp"
#include "device/kernels/depthwise.hpp"
#include "support/cuda.hpp"

namespace lockstep::run {
namespace {

using TensorCoresOnCuda = testing::CudaTest;

/// It keeps the window, the stride, whether each side is even, and how the channels end in a tile.
device::ConvShape cut_down(device::ConvShape shape) {
  const auto side = [&](Index size) { return std::min(size, 2 * shape.stride + size % 2); };
  const auto channels = [](Index count) { return count < 256 ? count : 128 + count % 128; };
  const Index groups = std::min(shape.groups, 8 + shape.groups % 8);
  shape.samples = 1;
  shape.height = side(shape.height);
  shape.width = side(shape.width);
  shape.in_channels = groups * channels(shape.in_channels / shape.groups);
  shape.out_channels = groups * channels(shape.out_channels / shape.groups);
  shape.groups = groups;
  return shape;
}

TEST_F(TensorCoresOnCuda, EveryConvolutionOfEveryShippedRecipeHasExactSums) {
  const auto gpu = device::open_cuda(0);
  const DType precision = gpu->info().native_dtype;
  std::set<device::ConvProblem> tried;
  for (const auto& [full, recipe] : testing::shipped_convolutions(precision)) {
    const device::ConvProblem problem{full.pass, cut_down(full.shape), full.dtype, 2};
    if (problem.dtype != precision || !tried.insert(problem).second) continue;
    std::vector<device::SharedKernel> kernels;
    if (!suits_depthwise_kernel(problem)) kernels = device::cuda::tensor_core_kernels(problem);
    if (kernels.empty()) kernels = {gpu->convolution(problem)};
    EXPECT_TRUE(testing::has_exact_sums(*gpu, problem, *kernels[tried.size() % kernels.size()]))
        << recipe;
  }
  EXPECT_GT(tried.size(), 250);
  RecordProperty("convolutions", static_cast<int>(tried.size()));
}

}  // namespace
}  // namespace lockstep::run
