#include "tools/doctor/self_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "lockstep/base/error.hpp"
#include "lockstep/base/tensor.hpp"

namespace lockstep::tools {
namespace {

using device::ConvPass;
using Values = std::vector<float>;

constexpr Index kLanes = 2;
constexpr Index kSide = 6;
constexpr Index kChannels = 16;
constexpr device::ConvShape kShape{.samples = 2,
                                   .height = kSide,
                                   .width = kSide,
                                   .in_channels = kChannels,
                                   .out_channels = kChannels,
                                   .kernel_height = 3,
                                   .kernel_width = 3,
                                   .padding = 1};

/// Values of -1, 0 and 1, so that every sum is a whole number that any precision holds.
Values small_integers(Index count, unsigned seed) {
  std::minstd_rand random(seed);
  Values values(count);
  std::ranges::generate(values, [&] { return static_cast<float>(random() % 3) - 1; });
  return values;
}

/// The three tensors of a convolution, or the gradients that go with them.
struct Tensors {
  Values input;
  Values weight;
  Values output;
};

/// Each from the other two: the output by the forward pass, the others as gradients.
Tensors by_plain_loops(const Tensors& given) {
  Tensors sums{Values(given.input.size()), Values(given.weight.size()),
               Values(given.output.size())};
  for (Index out = 0; out < std::ssize(given.output); ++out) {
    const Index pixel = out / kChannels;
    for (Index tap = 0; tap < 9; ++tap) {
      const Index y = pixel / kSide % kSide + tap / 3 - 1;
      const Index x = pixel % kSide + tap % 3 - 1;
      if (std::min(y, x) < 0 || std::max(y, x) >= kSide) continue;
      for (Index channel = 0; channel < kChannels; ++channel) {
        const Index in = ((pixel / (kSide * kSide) * kSide + y) * kSide + x) * kChannels + channel;
        const Index weight = (out % kChannels * 9 + tap) * kChannels + channel;
        sums.output[out] += given.input[in] * given.weight[weight];
        sums.input[in] += given.output[out] * given.weight[weight];
        sums.weight[weight] += given.input[in] * given.output[out];
      }
    }
  }
  return sums;
}

bool agrees(device::Device& device, ConvPass pass, const Values& first, const Values& second,
            const Values& expected) {
  const DType dtype = device.info().native_dtype;
  const auto on_device = [&](const Values& values) {
    const Tensor tensor = Tensor::from_floats({std::ssize(values)}, values, dtype);
    device::Memory memory = device.allocate(tensor.bytes.size());
    device.upload(memory.get(), tensor.bytes);
    return memory;
  };
  const auto kernel = device.convolution({pass, kShape, dtype, kLanes});
  Tensor result =
      Tensor::zeros(pass == ConvPass::weight_gradient ? DType::f32 : dtype, {std::ssize(expected)});
  const std::array memory{on_device(first), on_device(second), device.allocate(result.bytes.size()),
                          device.allocate(kernel->workspace_bytes() + device::kAlignment)};
  kernel->run(device.queue(), {memory[0].get(), memory[1].get(), memory[2].get(), memory[3].get()});
  device.download(result.bytes, memory[2].get());
  // An algorithm that transforms its operands may round a little.
  return std::ranges::equal(result.to_floats(), expected,
                            [](float a, float b) { return std::abs(a - b) < 0.25F; });
}

}  // namespace

std::string self_check(device::Device& device) {
  const Tensors given{small_integers(kLanes * kShape.input_size(), 1),
                      small_integers(kShape.weight_size(), 2),
                      small_integers(kLanes * kShape.output_size(), 3)};
  const Tensors sums = by_plain_loops(given);
  try {
    if (!agrees(device, ConvPass::forward, given.input, given.weight, sums.output)) {
      return "a convolution's result is wrong";
    }
    if (!agrees(device, ConvPass::data_gradient, given.output, given.weight, sums.input)) {
      return "a convolution's data gradient is wrong";
    }
    if (!agrees(device, ConvPass::weight_gradient, given.input, given.output, sums.weight)) {
      return "a convolution's weight gradient is wrong";
    }
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace lockstep::tools
