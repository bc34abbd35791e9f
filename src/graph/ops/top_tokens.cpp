#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/query_ops.hpp"

#include "graph/onnx/token_forms.hpp"

// Each token counts those that beat it. For a feature map's few thousand cells that is less work
// than a product with them, and needs no sorting network.
namespace lockstep::graph {
namespace {

/// A token's largest channel, as an integer of the same order. NaNs then have a place too.
template <class T>
struct TokenKeys {
  const T* scores;
  Index channels;
  std::int32_t* keys;

  LOCKSTEP_HD void operator()(Index token) const {
    std::int32_t best = INT32_MIN;
    for (Index c = 0; c < channels; ++c) {
      const auto bits = bit_cast<std::int32_t>(to_float(scores[token * channels + c]));
      const std::int32_t key = bits < 0 ? -(bits & INT32_MAX) : bits;
      best = key > best ? key : best;
    }
    keys[token] = best;
  }
};

struct PlaceTokens {
  const std::int32_t* keys;
  int tokens;
  int count;
  std::int32_t* indices;
  std::int32_t* places;

  LOCKSTEP_HD void operator()(Index token) const {
    const Index sample = static_cast<int>(token) / tokens;
    const int own = static_cast<int>(token) % tokens;
    const std::int32_t* all = keys + sample * tokens;
    const std::int32_t key = all[own];
    int place = 0;
    for (int i = 0; i < own; ++i) place += static_cast<int>(all[i] >= key);
    for (int i = own + 1; i < tokens; ++i) place += static_cast<int>(all[i] > key);
    places[token] = place;
    if (place < count) indices[sample * count + place] = own;
  }
};

struct TopTokens final : Op {
  std::string_view name() const override { return "top_tokens"; }
  bool stops_gradient() const override { return true; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand scores = lower[node.inputs[0]];
    const Operand indices = lower[node.outputs[0]];
    const Operand places = lower[node.outputs[1]];
    lower.launch("top_tokens", scores.dtype, [=]<class T>(T, Binder& on) {
      auto* keys = static_cast<std::int32_t*>(on.scratch(places.bytes()));
      device::for_each(on.queue(), places.size(),
                       TokenKeys<T>{on.read<T>(scores), scores.columns(), keys});
      device::for_each(
          on.queue(), places.size(),
          PlaceTokens{keys, static_cast<int>(places.columns()), static_cast<int>(indices.columns()),
                      on.write<std::int32_t>(indices), on.write<std::int32_t>(places)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { top_tokens_to_onnx(onnx, node); }
};

}  // namespace

Ranking top_tokens(Graph& graph, Value scores, Index count) {
  const Type type = graph.type(scores);
  require(type.placement == Placement::sample && type.shape.size() == 3 && count > 0 &&
              count <= type.shape[1],
          graph, "top_tokens", fmt::format("samples of at least {} tokens", count), {scores});
  const std::vector<Value> made = graph.add(
      std::make_shared<TopTokens>(), {scores},
      {{DType::i32, {graph.batch(), count}}, {DType::i32, {graph.batch(), type.shape[1]}}});
  return {made[0], made[1]};
}

}  // namespace lockstep::graph
