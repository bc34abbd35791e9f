#pragma once

#include <vector>

#include <gtest/gtest.h>

#include "lockstep/base/tensor.hpp"
#include "lockstep/device/kernels/copy.hpp"

#include "device/equivalence.hpp"
#include "device/kernels/direct_convolution.hpp"
#include "device/planning/compositions.hpp"

namespace lockstep::testing {

/// Whether a GPU's kernel gives, on small integers, exactly the sums of the definition, which the
/// CPU forms in fp32.
inline ::testing::AssertionResult has_exact_sums(device::Device& gpu,
                                                 const device::ConvProblem& problem,
                                                 const device::ConvKernel& kernel) {
  const device::ConvProblem in_fp32{problem.pass, problem.shape, DType::f32, problem.lanes};
  const auto bytes = device::LaneBytes::of(in_fp32);
  const bool of_weight = !bytes.shares_second;
  const auto definition = lane_by_lane(in_fp32, direct_convolution(with_lanes(in_fp32, 1)));
  const auto cpu = device::open_cpu({});
  device::Equivalence probe(*cpu, in_fp32, true);
  const device::ConvOperands exact = probe.operands_for(*definition);
  probe.make_inputs(device::Probe::integers);
  definition->run(cpu->queue(), exact);

  const auto narrowed = [&](const void* floats, std::size_t size, DType dtype) {
    Tensor tensor = Tensor::zeros(dtype, {static_cast<Index>(size / sizeof(float))});
    device::convert(cpu->queue(), floats, DType::f32, tensor.bytes.data(), dtype, tensor.shape[0]);
    return tensor;
  };
  const auto on_gpu = [&](const Tensor& tensor) {
    device::Memory memory = gpu.allocate(tensor.bytes.size());
    gpu.upload(memory.get(), tensor.bytes);
    return memory;
  };
  const auto first = on_gpu(narrowed(exact.first, problem.lanes * bytes.first, problem.dtype));
  const auto second =
      on_gpu(narrowed(exact.second, (of_weight ? problem.lanes : 1) * bytes.second, problem.dtype));
  const Tensor expected = of_weight
                              ? narrowed(exact.result, bytes.result, DType::f32)
                              : narrowed(exact.result, problem.lanes * bytes.result, problem.dtype);
  const auto poisoned = [&](std::size_t size) {
    device::Memory memory = gpu.allocate(size);
    device::fill_bytes(gpu.queue(), memory.get(), std::byte{0xff}, size);
    return memory;
  };
  const auto result = poisoned(expected.bytes.size());
  const auto workspace = poisoned(kernel.workspace_bytes());
  kernel.run(gpu.queue(), {first.get(), second.get(), result.get(), workspace.get()});
  Tensor actual = expected;
  gpu.download(actual.bytes, result.get());
  if (actual == expected || actual.to_floats() == expected.to_floats())
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << kernel.describe() << " is wrong in the " << to_string(problem);
}

}  // namespace lockstep::testing
