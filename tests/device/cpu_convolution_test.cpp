#include <iostream>
#include <span>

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
      expect_right(conv_shape(8, height, width, 32, 40, 3), "Winograd 2x2");
    }
  }
}

TEST(CpuConvolution, WinogradIsRightInSeveralPieces) {
  expect_right(conv_shape(3, 19, 21, 40, 32, 3), "Winograd 2x2");
  expect_right(conv_shape(1, 5, 9, 32, 280, 3), "Winograd 2x2");
}

TEST(CpuConvolution, LargeWinogradTilesAreRightAtEveryEdge) {
  for (const auto& [height, width] : {std::pair{20, 23}, {21, 22}}) {
    expect_right(conv_shape(2, height, width, 40, 40, 3), "Winograd 4x4");
  }
}

TEST(CpuConvolution, LargeWinogradTilesAreRightInSeveralPieces) {
  expect_right(conv_shape(1, 46, 47, 32, 40, 3), "Winograd 4x4");
  expect_right(conv_shape(1, 23, 23, 136, 32, 3), "Winograd 4x4");
  expect_right(conv_shape(1, 23, 23, 32, 264, 3), "Winograd 4x4");
}

TEST(CpuConvolution, GatheredProductsAreRight) {
  expect_right({2, 31, 33, 64, 128, 2, 3, 2, 1, 1}, "matrix products");
  expect_right(conv_shape(1, 45, 46, 528, 128, 1, 2), "matrix products");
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

/// One element of a 3x3 convolution's result, in fp64.
double exact_element(const ConvProblem& problem, std::span<const float> first,
                     std::span<const float> second, Index element) {
  const ConvShape& s = problem.shape;
  const auto shifted = [&](std::span<const float> images, Index depth, Index pixel, Index tap,
                           Index channel) -> double {
    const Index y = pixel / s.width % s.height + tap / 3 - 1;
    const Index x = pixel % s.width + tap % 3 - 1;
    if (y < 0 || y >= s.height || x < 0 || x >= s.width) return 0;
    return images[(pixel + (tap / 3 - 1) * s.width + tap % 3 - 1) * depth + channel];
  };
  const Index in = s.in_channels;
  const Index out = s.out_channels;
  double sum = 0;
  if (problem.pass == ConvPass::forward) {
    for (Index i = 0; i < 9 * in; ++i) {
      sum += shifted(first, in, element / out, i / in, i % in) * second[element % out * 9 * in + i];
    }
  } else if (problem.pass == ConvPass::data_gradient) {
    for (Index i = 0; i < 9 * out; ++i) {
      sum += shifted(first, out, element / in, 8 - i % 9, i / 9) * second[i * in + element % in];
    }
  } else {
    for (Index pixel = 0; pixel < s.input_size() / in; ++pixel) {
      sum += shifted(first, in, pixel, element / in % 9, element % in) *
             second[pixel * out + element / in / 9];
    }
  }
  return sum;
}

/// The root mean square of the error, as a share of that of the result, in a sample of elements.
double relative_error(const ConvProblem& problem, const std::string& method) {
  const auto device = open_cpu({.threads = 1});
  const auto kernel = device->convolution(problem);
  EXPECT_THAT(kernel->describe(), ::testing::StartsWith(method));
  Random draws(1, 0, 0, "error");
  const LaneBytes bytes = LaneBytes::of(problem);
  std::vector<float> first(bytes.first / sizeof(float));
  std::vector<float> second(bytes.second / sizeof(float));
  std::vector<float> result(bytes.result / sizeof(float));
  // Inputs are as a ReLU leaves them.
  const double least = problem.pass == ConvPass::data_gradient ? -1 : 0;
  for (float& value : first) value = static_cast<float>(std::max(least, draws.uniform(-1, 1)));
  for (float& value : second) value = static_cast<float>(draws.uniform(-1, 1));
  const Memory workspace = device->allocate(kernel->workspace_bytes());
  kernel->run(device->queue(), {first.data(), second.data(), result.data(), workspace.get()});
  double errors = 0;
  double squares = 0;
  for (Index i = 0; i < std::ssize(result); i += 251) {
    const double exact = exact_element(problem, first, second, i);
    errors += (result[i] - exact) * (result[i] - exact);
    squares += exact * exact;
  }
  return std::sqrt(errors / squares);
}

// The method follows from the shape, so these differ a little. All have 1,024 pixels.
TEST(CpuConvolution, ErrorAgainstFp64IsSmall) {
  const auto expect_below = [](const ConvShape& shape, const std::string& method, double bound) {
    std::cout << method << ':';
    for (const ConvPass pass : kPasses) {
      const double error = relative_error({pass, shape}, method);
      std::cout << ' ' << error;
      EXPECT_LT(error, bound);
    }
    std::cout << '\n';
  };
  expect_below(conv_shape(8, 16, 8, 256, 252, 3), "oneDNN", 2e-6);
  expect_below(conv_shape(32, 8, 4, 256, 256, 3), "Winograd 2x2", 1e-6);
  expect_below(conv_shape(8, 16, 8, 256, 256, 3), "Winograd 4x4", 2e-6);
}

}  // namespace
}  // namespace lockstep::device
