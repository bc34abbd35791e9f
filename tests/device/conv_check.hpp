#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/base/tensor.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/lane_sum.hpp"

#include "device/equivalence.hpp"

namespace lockstep::testing {

inline constexpr auto kPasses = {device::ConvPass::forward, device::ConvPass::data_gradient,
                                 device::ConvPass::weight_gradient};

/// A square kernel, padded by half its size.
inline device::ConvShape conv_shape(Index samples, Index height, Index width, Index in, Index out,
                                    Index kernel = 1, Index stride = 1, Index groups = 1) {
  return {samples, height, width, in, out, kernel, kernel, stride, kernel / 2, groups};
}

/// Small shapes that between them take every path of a convolution's planning.
inline std::vector<device::ConvShape> awkward_shapes() {
  return {
      conv_shape(2, 6, 4, 16, 8),            // pointwise
      conv_shape(3, 1, 1, 37, 11),           // linear, with lanes at odd addresses
      conv_shape(2, 32, 16, 8, 8),           // pointwise, with a weight gradient in slices
      conv_shape(2, 6, 5, 8, 16, 3),         // channels that need no padding
      conv_shape(1, 7, 5, 5, 3, 3, 2),       // odd everything
      conv_shape(2, 48, 48, 3, 2, 7, 2),     // a stem: pixels in pairs, in slices
      conv_shape(2, 6, 4, 8, 8, 1, 2),       // a shortcut, whose data gradient has gaps
      conv_shape(2, 5, 5, 12, 18, 3, 1, 3),  // grouped
      conv_shape(2, 9, 8, 8, 8, 3, 2, 8),    // depthwise
      conv_shape(1, 6, 7, 5, 5, 5, 1, 5),    // depthwise, one channel at a time
      {2, 7, 9, 16, 16, 2, 7, 3, 1, 16},     // depthwise, with an oblong kernel
      {2, 7, 9, 4, 6, 2, 3, 3, 0, 1},        // an oblong kernel that leaves pixels out
  };
}

/// Runs convolutions on one device with seeded inputs, and checks what they give.
class ConvCheck {
 public:
  using Plan = std::function<std::shared_ptr<const device::ConvKernel>(const device::ConvProblem&)>;

  ConvCheck(const device::ConvProblem& problem, device::Device& device, Plan plan)
      : problem_(problem),
        bytes_(device::LaneBytes::of(problem)),
        subject_{&device, std::move(plan)} {
    first_ = random(problem.lanes * bytes_.first, "first");
    second_ = random((bytes_.shares_second ? 1 : problem.lanes) * bytes_.second, "second");
    all_lanes_ = run(subject_, {0, problem.lanes});
  }

  /// oneDNN, to the rounding of the result's type. That is far finer than TF32.
  void expect_like_cpu() const {
    const auto cpu = device::open_cpu({.threads = 2});
    const Subject peer{cpu.get(), [&](const auto& problem) { return cpu->convolution(problem); }};
    const std::vector<float> expected = run(peer, {0, problem_.lanes}).to_floats();
    const std::vector<float> actual = all_lanes_.to_floats();
    float largest = 0;
    for (const float value : expected) largest = std::max(largest, std::abs(value));
    ASSERT_GT(largest, 0);
    const float last_place = all_lanes_.dtype == DType::bf16 ? 0x1p-7F : 0x1p-10F;
    const float relative = all_lanes_.dtype == DType::f32 ? 0 : last_place;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(actual[i], expected[i], relative * std::abs(expected[i]) + 3e-5F * largest)
          << "element " << i << " of " << to_string(problem_);
    }
  }

  /// What a rank for each lane would compute.
  void expect_same_bits_lane_by_lane() const {
    std::vector<std::byte> alone;
    for (Index lane = 0; lane < problem_.lanes; ++lane) {
      const Tensor one = run(subject_, {lane, lane + 1});
      alone.insert(alone.end(), one.bytes.begin(), one.bytes.end());
    }
    if (!bytes_.shares_second) alone = in_the_tree(alone);
    EXPECT_TRUE(alone == all_lanes_.bytes) << to_string(problem_);
  }

 private:
  struct Subject {
    device::Device* device;
    Plan plan;
  };

  /// A prime number of draws over and over, which keeps large tensors quick.
  Tensor random(std::size_t bytes, std::string_view purpose) const {
    Random draws(1, 0, 0, purpose);
    std::vector<float> values(std::min<std::size_t>(bytes / size_of(problem_.dtype), 10007));
    for (float& value : values) value = static_cast<float>(draws.uniform(-1, 1));
    const Tensor period = Tensor::from_floats({std::ssize(values)}, values, problem_.dtype);
    Tensor tensor =
        Tensor::zeros(problem_.dtype, {static_cast<Index>(bytes / size_of(problem_.dtype))});
    for (std::size_t done = 0; done < bytes; done += period.bytes.size()) {
      std::copy_n(period.bytes.data(), std::min(period.bytes.size(), bytes - done),
                  tensor.bytes.data() + done);
    }
    return tensor;
  }

  /// In place, so that operands start at the lanes' own addresses. All else holds NaN.
  Tensor run(const Subject& subject, Range lanes) const {
    device::ConvProblem some = problem_;
    some.lanes = lanes.size();
    const auto kernel = subject.plan(some);
    device::Device& device = *subject.device;
    const auto holding = [&](std::span<const std::byte> contents) {
      device::Memory memory = device.allocate(contents.size());
      if (!contents.empty()) device.upload(memory.get(), contents);
      return memory;
    };
    const auto poisoned = [&](std::size_t bytes) {
      device::Memory memory = device.allocate(bytes);
      device::fill_bytes(device.queue(), memory.get(), std::byte{0xff}, bytes);
      return memory;
    };
    const auto first = holding(first_.bytes);
    const auto second = holding(second_.bytes);
    const auto result = poisoned(problem_.lanes * bytes_.result);
    const auto workspace = poisoned(kernel->workspace_bytes());
    const auto operands =
        bytes_.from_lane({first.get(), second.get(), result.get(), workspace.get()}, lanes.begin);
    kernel->run(device.queue(), operands);

    const DType dtype = bytes_.shares_second ? problem_.dtype : DType::f32;
    const std::size_t bytes = (bytes_.shares_second ? lanes.size() : 1) * bytes_.result;
    Tensor tensor = Tensor::zeros(dtype, {static_cast<Index>(bytes / size_of(dtype))});
    device.download(tensor.bytes, operands.result);
    return tensor;
  }

  std::vector<std::byte> in_the_tree(const std::vector<std::byte>& parts) const {
    const Index size = problem_.shape.weight_size();
    std::vector<std::byte> sum(bytes_.result);
    std::vector<std::byte> scratch(device::add_lanes_scratch_bytes(problem_.lanes, size));
    device::add_lanes({.kind = device::Queue::Kind::cpu}, problem_.lanes, size,
                      reinterpret_cast<const float*>(parts.data()),
                      reinterpret_cast<float*>(sum.data()), scratch.data());
    return sum;
  }

  device::ConvProblem problem_;
  device::LaneBytes bytes_;
  Subject subject_;
  Tensor first_;
  Tensor second_;
  Tensor all_lanes_;
};

}  // namespace lockstep::testing
