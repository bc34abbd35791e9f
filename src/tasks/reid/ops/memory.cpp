#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "tasks/reid/ops/losses.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Binder;
using graph::Operand;

/// The label of a slot that was never filled. Labels are kept as floats, like all variables.
constexpr float kEmpty = -1;

struct Ring {
  Index size;
  Index start;
  Index batch;

  /// Where the sample at `position` of the step's batch goes; -1 before the start.
  LOCKSTEP_HD Index slot(Index step, Index position) const {
    return step < start ? -1 : ((step - start) * batch + position) % size;
  }
};

struct StoreBatch {
  Ring ring;
  const std::int32_t* step;
  const float* features;
  const std::int32_t* labels;
  Index width;
  float* kept_features;
  float* kept_labels;

  template <int W>
  LOCKSTEP_HD void at(Index sample, Index c) const {
    const Index slot = ring.slot(*step, sample);
    if (slot < 0) return;
    // A step that overflows in fp16 is skipped, and must not spoil those after it.
    const auto value = device::load<W>(features + sample * width + c);
    device::store(kept_features + slot * width + c, device::generate<W>([&](int k) {
                    return fabsf(value[k]) < INFINITY ? value[k] : 0.0F;
                  }));
    if (c == 0) kept_labels[slot] = static_cast<float>(labels[sample]);
  }
};

struct RelateToMemory {
  Ring ring;
  const std::int32_t* step;
  const std::int32_t* labels;
  Index first_sample;
  const float* kept_labels;
  Relation* relations;

  LOCKSTEP_HD Relation relation(Index row, Index slot) const {
    const Index own = ring.slot(*step, first_sample + row);
    if (own < 0 || kept_labels[slot] == kEmpty) return Relation::none;
    if (slot == own) return Relation::itself;
    return kept_labels[slot] == static_cast<float>(labels[row]) ? Relation::positive
                                                                : Relation::negative;
  }
  LOCKSTEP_HD void operator()(Index i) const {
    relations[i] = relation(i / ring.size, i % ring.size);
  }
};

class Store final : public graph::Op {
 public:
  explicit Store(Ring ring) : ring_(ring) {}

  std::string_view name() const override { return "memory.store"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand step = lower[node.inputs[0]];
    const Operand features = lower[node.inputs[1]];
    const Operand labels = lower[node.inputs[2]];
    const Operand kept_features = lower[node.inputs[3]];
    const Operand kept_labels = lower[node.inputs[4]];
    lower.launch(std::string(name()), [=, ring = ring_](Binder& on) {
      device::map(on.queue(), features.rows(), features.columns(),
                  StoreBatch{ring, on.read<std::int32_t>(step), on.read<float>(features),
                             on.read<std::int32_t>(labels), features.columns(),
                             on.write<float>(kept_features), on.write<float>(kept_labels)});
    });
  }

 private:
  Ring ring_;
};

class MemoryRelations final : public graph::Op {
 public:
  explicit MemoryRelations(Ring ring) : ring_(ring) {}

  std::string_view name() const override { return "memory.relations"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand step = lower[node.inputs[0]];
    const Operand labels = lower[node.inputs[1]];
    const Operand kept_labels = lower[node.inputs[2]];
    const Operand relations = lower[node.outputs[0]];
    const Index first_sample = lower.lanes().local_samples().begin;
    lower.launch(std::string(name()), [=, ring = ring_](Binder& on) {
      device::for_each(
          on.queue(), relations.size(),
          RelateToMemory{ring, on.read<std::int32_t>(step), on.read<std::int32_t>(labels),
                         first_sample, on.read<float>(kept_labels), on.write<Relation>(relations)});
    });
  }

 private:
  Ring ring_;
};

}  // namespace

MemoryComparison remember(graph::Graph& graph, graph::Value unit, graph::Value labels,
                          const MemoryOptions& options) {
  const graph::Type type = graph.type(unit);
  require(type.dtype == DType::f32 && type.shape.size() == 2 && options.size >= graph.batch() &&
              graph.type(labels) == graph::Type{DType::i32, {graph.batch()}},
          graph, "remember", "fp32 features and labels of a batch that fits the memory",
          {unit, labels});
  const auto keep = [&](const std::string& name, Shape shape, float initial) {
    return graph.variable({options.name + name, std::move(shape), graph::Role::optimizer,
                           graph::Init::constant(initial)});
  };
  const graph::Value kept_features = keep(".features", {options.size, type.shape[1]}, 0);
  const graph::Value kept_labels = keep(".labels", {options.size}, kEmpty);
  const Ring ring{options.size, options.start, graph.batch()};
  if (graph.phase() == graph::Phase::training) {
    graph.add(
        std::make_shared<Store>(ring),
        {graph.step(), gather(graph, unit), gather(graph, labels), kept_features, kept_labels}, {});
  }
  return {linear(graph, unit, kept_features),
          emit(graph, MemoryRelations(ring), {graph.step(), labels, kept_labels},
               {DType::u8, {graph.batch(), options.size}})};
}

}  // namespace lockstep::tasks::reid
