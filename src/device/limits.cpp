#include "lockstep/device/limits.hpp"

#include "lockstep/device/kernels/lane_sum.hpp"

#include "device/equivalence.hpp"
#include "device/planning/timing.hpp"

namespace lockstep::device {
namespace {

double memory_speed(Device& device) {
  constexpr Index kFloats = Index{16} << 20;
  constexpr std::size_t kBytes = 3 * kFloats * sizeof(float);
  const Memory memory = device.allocate(kBytes);
  auto* arrays = reinterpret_cast<float*>(memory.get());
  return kBytes / time_in_program(device, [=](const Queue& queue) {
           add_lanes(queue, 2, kFloats, arrays, arrays + 2 * kFloats, nullptr);
         });
}

double arithmetic_speed(Device& device, DType dtype) {
  const bool gpu = device.info().backend == Backend::cuda && !device.info().simulated;
  const Index width = gpu ? 2048 : 256;
  const ConvProblem problem{.shape = {.samples = 4,
                                      .height = 16,
                                      .width = 16,
                                      .in_channels = width,
                                      .out_channels = width},
                            .dtype = dtype,
                            .lanes = gpu ? 8 : 2 * device.queue().threads};
  const auto kernel = device.convolution(problem);
  // Zeros would be quicker than real data: the CPU skips them, and a GPU draws less power.
  Equivalence probe(device, problem);
  probe.make_inputs(Probe::random);
  const ConvOperands operands = probe.operands_for(*kernel);
  const auto flops = static_cast<double>(2 * problem.lanes * problem.shape.input_size() * width);
  return flops / time_in_program(device, [&](const Queue& queue) { kernel->run(queue, operands); });
}

}  // namespace

Limits measure_limits(Device& device, DType dtype) {
  return {memory_speed(device), arithmetic_speed(device, dtype)};
}

}  // namespace lockstep::device
