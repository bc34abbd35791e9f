#pragma once

#include "lockstep/base/random.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/detect/inputs.hpp"

namespace lockstep::tasks::detect {

/// This rank's rows of a constant.
struct OwnRows final : graph::Op {
  std::string_view name() const override { return "own_rows"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand from = lower[node.inputs[0]].slice(lower.lanes().local_samples());
    const graph::Operand to = lower[node.outputs[0]];
    lower.launch("own_rows", [=](graph::Binder& on) {
      device::copy_bytes(on.queue(), on.read(from), on.write(to), to.bytes());
    });
  }
};

/// From none to four in a sample.
inline TruthInputs random_truths(graph::Graph& graph) {
  constexpr Index kCapacity = 4;
  const Index batch = graph.batch();
  std::vector<float> boxes;
  std::vector<float> labels;
  std::vector<float> weights;
  Random random(0, 0, 0, "truths");
  for (Index i = 0; i < batch * kCapacity; ++i) {
    for (int side = 0; side < 4; ++side)
      boxes.push_back(static_cast<float>(random.uniform(0.2, 0.8)));
    labels.push_back(i % kCapacity < i / kCapacity % 5 ? static_cast<float>(random.below(2)) : -1);
    weights.push_back(static_cast<float>(random.uniform(0.2, 1)));
  }
  const auto samples = [&](const Shape& shape, const std::vector<float>& values, DType dtype) {
    return emit(graph, OwnRows{}, {graph.constant(Tensor::from_floats(shape, values, dtype))},
                {dtype, shape});
  };
  return {samples({batch, kCapacity, 4}, boxes, DType::f32),
          samples({batch, kCapacity}, labels, DType::i32),
          samples({batch, kCapacity}, weights, DType::f32)};
}

}  // namespace lockstep::tasks::detect
