#include <gmock/gmock.h>

#include "device/conv_check.hpp"
#include "device/kernels/direct_convolution.hpp"
#include "device/planning/compositions.hpp"

namespace lockstep::device {
namespace {

using testing::conv_shape;
using testing::ConvCheck;
using testing::kPasses;

/// Against plain sums, and for the same bits with any lanes beside it and on any threads.
void expect_right(const ConvShape& shape, const std::string& method) {
  const auto one = open_cpu({.threads = 1});
  const auto many = open_cpu({.threads = 5});
  for (const ConvPass pass : kPasses) {
    const ConvProblem problem{pass, shape, DType::f32, 2};
    EXPECT_THAT(one->convolution(problem)->describe(), ::testing::StartsWith(method));
    ConvCheck(problem, *one, [](const ConvProblem& some) -> SharedKernel {
      if (some.pass != ConvPass::weight_gradient) return direct_convolution(some);
      return summed(some, [&](Index lanes) { return direct_convolution(with_lanes(some, lanes)); });
    }).expect_like_cpu();
    // All lanes get a kernel for five threads, and each alone a kernel for one.
    ConvCheck(problem, *many, [&](const ConvProblem& some) {
      return (some.lanes > 1 ? many : one)->convolution(some);
    }).expect_same_bits_lane_by_lane();
  }
}

TEST(CpuConvolution, WinogradIsRightAtEveryEdge) {
  for (const Index height : {2, 3, 4, 5}) {
    for (const Index width : {2, 3, 6}) {
      expect_right(conv_shape(8, height, width, 32, 40, 3), "Winograd");
    }
  }
}

TEST(CpuConvolution, WinogradIsRightInSeveralPieces) {
  expect_right(conv_shape(3, 19, 21, 40, 32, 3), "Winograd");
  expect_right(conv_shape(1, 5, 9, 32, 280, 3), "Winograd");
}

TEST(CpuConvolution, ProductsAreRightInSeveralPieces) {
  expect_right(conv_shape(1, 1, 1, 16, 48), "matrix products");
  expect_right(conv_shape(3, 27, 29, 16, 32), "matrix products");
  expect_right(conv_shape(1, 1, 259, 528, 16), "matrix products");
  expect_right(conv_shape(1, 3, 3, 528, 1040), "matrix products");
}

TEST(CpuConvolution, OneDnnIsRightInSeveralPieces) {
  expect_right(conv_shape(6, 41, 39, 3, 5, 3, 2), "oneDNN");
}

}  // namespace
}  // namespace lockstep::device
