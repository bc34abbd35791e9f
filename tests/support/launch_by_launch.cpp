#include "support/launch_by_launch.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <gtest/gtest.h>

#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/passes.hpp"
#include "lockstep/graph/state.hpp"

#include "graph/memory_plan.hpp"

namespace lockstep::testing {
namespace {

/// A graph's launches on one device, to be run singly.
class SingleLaunches {
 public:
  SingleLaunches(const graph::Graph& graph, std::unique_ptr<device::Device> device)
      : device_(std::move(device)),
        state_(*device_, graph.variables(), 1),
        lower_(graph, *device_, nullptr) {
    lower_.whole_graph();
    const graph::MemoryPlan layout = plan_memory(lower_);
    std::byte* arena = memory_.emplace_back(device_->allocate(layout.bytes)).get();
    for (const graph::Buffer& buffer : lower_.buffers()) {
      std::byte* address = arena + layout.offsets[addresses_.size()];
      if (buffer.bank) address = state_.address(*buffer.bank);
      if (buffer.constant) {
        address = memory_.emplace_back(device_->allocate(buffer.bytes)).get();
        device_->upload(address, buffer.constant->bytes);
      }
      addresses_.push_back(address);
    }
  }

  graph::State& state() { return state_; }
  const std::vector<graph::LoweredLaunch>& launches() { return lower_.launches(); }

  void set(graph::Value input, const Tensor& tensor) {
    device_->upload(addresses_[lower_[input].buffer], tensor.bytes);
  }

  /// Without its scratch, which the back ends use differently.
  std::vector<graph::Access> operands(std::size_t launch) {
    std::vector<graph::Access> accesses = launches()[launch].accesses;
    if (launches()[launch].scratch) accesses.pop_back();
    return accesses;
  }

  Tensor read(const graph::Access& access) {
    const Index count = access.bytes.size() / static_cast<Index>(size_of(access.dtype));
    Tensor tensor = Tensor::zeros(access.dtype, {count});
    device_->download(tensor.bytes, addresses_[access.buffer] + access.bytes.begin);
    return tensor;
  }

  void write(const graph::Access& access, const Tensor& tensor) {
    device_->upload(addresses_[access.buffer] + access.bytes.begin, tensor.bytes);
  }

  void run(std::size_t index) {
    const graph::LoweredLaunch& launch = launches()[index];
    graph::Binder on(device_->queue(), addresses_,
                     launch.scratch ? addresses_[*launch.scratch] : nullptr);
    launch.body(on);
  }

 private:
  std::unique_ptr<device::Device> device_;
  graph::State state_;
  graph::Lowering lower_;
  std::vector<device::Memory> memory_;
  std::vector<std::byte*> addresses_;
};

bool is_floating(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f64 || dtype == DType::bf16 || dtype == DType::f16;
}

float largest_finite(const Tensor& tensor) {
  float largest = 0;
  for (const float value : tensor.to_floats()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

/// The distance between neighbouring values of the type, at most, around `value`.
float last_place(DType dtype, float value) {
  if (dtype == DType::bf16) return 0x1p-7F * std::abs(value);
  if (dtype == DType::f16) return std::max(0x1p-10F * std::abs(value), 0x1p-24F);
  return 0;
}

/// The back ends add in different orders in fp32, which moves a result by a small share of the
/// tensor's scale. That can tip a 16-bit rounding, but only by one place and only now and then.
/// With `rounds_terms`, one of them also rounds each term of its sums to the tensor's type.
::testing::AssertionResult same_to_rounding(const Tensor& actual, const Tensor& expected,
                                            bool rounds_terms) {
  constexpr float kOrderOfSums = 2e-5F;
  if (actual == expected) return ::testing::AssertionSuccess();
  if (!is_floating(expected.dtype)) return ::testing::AssertionFailure() << "integers differ";
  const std::vector<float> found = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  const float noise = kOrderOfSums * largest_finite(expected) +
                      (rounds_terms ? last_place(expected.dtype, largest_finite(expected)) : 0);
  std::size_t tipped = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]))) continue;
    const float error = std::abs(found[i] - wanted[i]);
    if (!(error <= noise + last_place(expected.dtype, wanted[i]))) {
      return ::testing::AssertionFailure()
             << "element " << i << " of " << wanted.size() << " is " << found[i] << ", not "
             << wanted[i] << ", among values up to " << largest_finite(expected);
    }
    tipped += error > noise ? 1 : 0;
  }
  if (tipped <= 2 + wanted.size() / 100) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << tipped << " of " << wanted.size() << " round otherwise";
}

}  // namespace

StateChange expect_each_launch_like_the_cpus(graph::Graph graph, const NamedTensors& inputs,
                                             const NamedTensors& state) {
  remove_unused(graph);
  SingleLaunches cpu(graph, device::open_cpu({}));
  SingleLaunches gpu(graph, device::open_cuda(0));
  cpu.state().write(state);
  gpu.state().write(state);
  StateChange change{.before = gpu.state().read()};
  for (const auto& [name, value] : graph.inputs()) {
    if (inputs.contains(name)) cpu.set(value, inputs.at(name));
  }
  EXPECT_EQ(cpu.launches().size(), gpu.launches().size());
  // Bytes may hold records of floats. Where they differ, the GPU keeps its own, and the launches
  // that read them are the check.
  std::map<int, bool> own_bytes_were_read;
  for (std::size_t i = 0; i < cpu.launches().size(); ++i) {
    const auto on_cpu = cpu.operands(i);
    const auto on_gpu = gpu.operands(i);
    for (std::size_t k = 0; k < on_cpu.size(); ++k) {
      const auto own = own_bytes_were_read.find(on_gpu.at(k).buffer);
      if (own == own_bytes_were_read.end()) {
        gpu.write(on_gpu[k], cpu.read(on_cpu[k]));
      } else if (!on_gpu[k].writes) {
        own->second = true;
      }
    }
    cpu.run(i);
    gpu.run(i);
    for (std::size_t k = 0; k < on_cpu.size(); ++k) {
      if (!on_cpu[k].writes) continue;
      const Tensor actual = gpu.read(on_gpu[k]);
      const Tensor expected = cpu.read(on_cpu[k]);
      if (expected.dtype == DType::u8 && actual != expected) {
        own_bytes_were_read[on_gpu[k].buffer] = false;
        continue;
      }
      // Tensor cores take attention's shares in 16 bits, where the CPU keeps them in fp32.
      EXPECT_TRUE(
          same_to_rounding(actual, expected, gpu.launches()[i].name.starts_with("attention")))
          << "operand " << k << " of launch " << i << ", " << gpu.launches()[i].name << ' '
          << gpu.launches()[i].detail << ", in " << to_string(graph.variables().activation_dtype());
    }
  }
  for (const auto& [buffer, read] : own_bytes_were_read) {
    EXPECT_TRUE(read) << "the bytes of buffer " << buffer << " differ from the CPU's";
  }
  change.after = gpu.state().read();
  return change;
}

}  // namespace lockstep::testing
