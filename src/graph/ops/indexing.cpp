#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/query_ops.hpp"
#include "lockstep/graph/token_ops.hpp"

#include "graph/onnx/token_forms.hpp"

// Ops that pick or repeat rows. Their gradients are gathers too, so they add in a fixed order.
namespace lockstep::graph {
namespace {

struct RepeatedRow {
  const float* x;
  Index columns;
  float* y;

  template <int W>
  LOCKSTEP_HD void at(Index sample, Index c) const {
    device::store(y + sample * columns + c, device::load<W>(x + c));
  }
};

struct BroadcastGradient final : Op {
  std::string_view name() const override { return "broadcast.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand sums = lower[node.outputs[0]];
    const device::ColumnExtent extent{lower.local_lanes(), lower.lanes().samples_per_lane(),
                                      dy.size() / dy.shape[0]};
    lower.launch("broadcast.gradient", [=](Binder& on) {
      sum_columns(
          on, extent,
          ScaledColumnSums<float>{on.read<float>(dy), extent.columns, 1, on.write<float>(sums)});
    });
  }
};

struct Broadcast final : Op {
  std::string_view name() const override { return "broadcast"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    lower.launch("broadcast", [=](Binder& on) {
      device::map(on.queue(), y.shape[0], x.size(),
                  RepeatedRow{on.read<float>(x), x.size(), on.write<float>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { broadcast_to_onnx(onnx, node); }

  void derive(Backward& backward) const override {
    Type parts = backward.graph.type(backward.node.inputs[0]);
    parts.placement = Placement::lane;
    backward.of_input[0] = emit(backward.graph, BroadcastGradient{}, {backward.gradient}, parts);
  }
};

/// Going back, `from` is the picked tokens' gradient, and each token adds those that name it.
template <class T, bool Backward>
struct PickedTokens {
  const T* from;
  const std::int32_t* indices;
  unsigned tokens;
  unsigned picks;
  Index channels;
  T* to;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index sample = static_cast<unsigned>(row) / (Backward ? tokens : picks);
    device::Pack<W> result{};
    if constexpr (Backward) {
      for (Index pick = sample * picks; pick < (sample + 1) * picks; ++pick) {
        if (indices[pick] != row - sample * tokens) continue;
        result = result + device::load<W>(from + pick * channels + c);
      }
    } else if (const auto index = static_cast<unsigned>(indices[row]); index < tokens) {
      result = device::load<W>(from + (sample * tokens + index) * channels + c);
    }
    device::store(to + row * channels + c, result);
  }
};

/// Inputs: the tokens, the indices and, if no index repeats, where each token went.
template <bool Backward>
struct GatherTokens final : Op {
  std::string_view name() const override {
    return Backward ? "gather_tokens.gradient" : "gather_tokens";
  }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand from = lower[node.inputs[0]];
    const Operand indices = lower[node.inputs[1]];
    const Operand to = lower[node.outputs[0]];
    const auto tokens = static_cast<unsigned>((Backward ? to : from).shape[1]);
    lower.launch(std::string(name()), from.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), to.rows(), to.columns(),
                  PickedTokens<T, Backward>{on.read<T>(from), on.read<std::int32_t>(indices),
                                            tokens, static_cast<unsigned>(indices.columns()),
                                            to.columns(), on.write<T>(to)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    gather_tokens_to_onnx(onnx, node);
  }

  void derive(graph::Backward& backward) const override {
    const std::vector<Value>& in = backward.node.inputs;
    backward.of_input[0] = in[2] ? gather_tokens(backward.graph, backward.gradient, in[2])
                                 : emit(backward.graph, GatherTokens<!Backward>{},
                                        {backward.gradient, in[1], {}}, backward.graph.type(in[0]));
  }
};

struct MixedRows {
  const float* x;
  /// Where each row's terms start, and where the last one's end.
  const std::int32_t* starts;
  const RowMix::Term* terms;
  Index columns;
  float* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    device::Pack<W> sum{};
    for (int i = starts[row]; i < starts[row + 1]; ++i) {
      const RowMix::Term term = terms[i];
      const auto value = device::load<W>(x + term.source * columns + c);
      sum = device::generate<W>([&](int k) { return fmaf(value[k], term.weight, sum[k]); });
    }
    device::store(y + row * columns + c, sum);
  }
};

class MixRows final : public Op {
 public:
  explicit MixRows(RowMix mix) : mix_(std::move(mix)) {}

  std::string_view name() const override { return "mix_rows"; }

  void lower(Lowering& lower, const Node& node) const override {
    std::vector<std::int32_t> row_starts{0};
    std::vector<RowMix::Term> all;
    for (const auto& row : mix_.rows) {
      all.insert(all.end(), row.begin(), row.end());
      row_starts.push_back(static_cast<std::int32_t>(all.size()));
    }
    const Operand starts = lower.table(row_starts);
    const Operand terms = lower.table(all);
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    lower.launch("mix_rows", [=](Binder& on) {
      device::map(on.queue(), y.rows(), y.columns(),
                  MixedRows{on.read<float>(x), on.read<std::int32_t>(starts),
                            on.read<RowMix::Term>(terms), y.columns(), on.write<float>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    mix_rows_to_onnx(onnx, node, mix_);
  }

  void derive(Backward& backward) const override {
    RowMix back;
    back.rows.resize(backward.graph.type(backward.node.inputs[0]).shape[1]);
    for (std::int32_t row = 0; row < std::ssize(mix_.rows); ++row) {
      for (const auto& [source, weight] : mix_.rows[row])
        back.rows[source].push_back({row, weight});
    }
    backward.of_input[0] = mix_rows(backward.graph, backward.gradient, back);
  }

 private:
  RowMix mix_;
};

bool is_shared_row(const Type& type) {
  return type.placement == Placement::replicated && type.dtype == DType::f32 &&
         !type.shape.empty() && type.shape[0] == 1;
}

}  // namespace

Value broadcast(Graph& graph, Value x) {
  Type type = graph.type(x);
  require(is_shared_row(type), graph, "broadcast", "a replicated fp32 [1, ...]", {x});
  type.shape[0] = graph.batch();
  type.placement = Placement::sample;
  return emit(graph, Broadcast{}, {x}, type);
}

Value gather_tokens(Graph& graph, Value x, Value indices) {
  return gather_tokens(graph, x, Ranking{.indices = indices});
}

Value gather_tokens(Graph& graph, Value x, const Ranking& ranking) {
  const auto& [indices, places] = ranking;
  Type type = graph.type(x);
  const Type picks = graph.type(indices);
  require(type.placement == Placement::sample && type.shape.size() == 3 &&
              picks.placement == Placement::sample && picks.shape.size() == 2 &&
              picks.dtype == DType::i32,
          graph, "gather_tokens", "samples [N, T, C] and int32 samples [N, K]", {x, indices});
  require(!places || graph.type(places).shape[1] == type.shape[1], graph, "gather_tokens",
          "a ranking of as many tokens", {x, indices});
  type.shape[1] = picks.shape[1];
  return emit(graph, GatherTokens<false>{}, {x, indices, places}, type);
}

std::vector<float> RowMix::of(std::span<const float> x, Index columns) const {
  std::vector<float> y(rows.size() * columns);
  for (float* sums = y.data(); const auto& row : rows) {
    for (const auto& [source, weight] : row) {
      for (Index c = 0; c < columns; ++c) sums[c] = fmaf(x[source * columns + c], weight, sums[c]);
    }
    sums += columns;
  }
  return y;
}

Value mix_rows(Graph& graph, Value x, const RowMix& mix) {
  Type type = graph.type(x);
  bool fits = is_shared_row(type) && type.shape.size() == 3;
  for (const auto& row : mix.rows) {
    for (const auto& term : row) fits = fits && term.source >= 0 && term.source < type.shape[1];
  }
  require(fits, graph, "mix_rows", "a replicated fp32 [1, T, C] with each row that is mixed", {x});
  type.shape[1] = std::ssize(mix.rows);
  return emit(graph, MixRows(mix), {x}, type);
}

}  // namespace lockstep::graph
