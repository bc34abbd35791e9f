#include "graph/gradient_store.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/lane_sum.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/rank_sum.hpp"

#include "graph/lane_tree.hpp"

namespace lockstep::graph {
namespace {

using device::Stream;

// In elements. Backward reaches the first layers last, and their bucket's exchange cannot be
// hidden behind anything, so it is small.
constexpr Index kFirstBucket = Index{1} << 19;
constexpr Index kBucket = Index{6} << 20;

bool overlap(Range a, Range b) {
  return a.begin < b.end && b.begin < a.end;
}

struct AddTerm {
  const float* term;
  float* sum;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    device::store(sum + i, device::load<W>(sum + i) + device::load<W>(term + i));
  }
};

void clear(Lowering& lower, const Operand& part) {
  lower.launch(
      "gradient.clear",
      [=](Binder& on) { device::fill_bytes(on.queue(), on.write(part), {}, part.bytes()); },
      Stream::side);
}

/// A lane value's parts, added up to the subtrees that this rank holds.
struct SumSubtrees final : Op {
  std::string_view name() const override { return "sum_subtrees"; }

  void lower(Lowering& lower, const Node& node) const override {
    for (const auto& part : lower.parts(node.outputs[0])) {
      const Operand lanes = lower[node.inputs[0]].slice(part.first);
      const Operand sum = part.second;
      lower.launch(
          "gradient.sum_lanes",
          [=](Binder& on) {
            const Index count = lanes.shape[0];
            device::add_lanes(on.queue(), count, sum.size(), on.read<float>(lanes),
                              on.write<float>(sum),
                              on.scratch(device::add_lanes_scratch_bytes(count, sum.size())));
          },
          Stream::side);
    }
  }
};

/// A replicated value as parts: itself in the first and zeros in the rest; or, with no input,
/// zeros.
struct AsParts final : Op {
  std::string_view name() const override { return "as_parts"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand whole = lower[node.inputs[0]];
    for (const auto& part : lower.parts(node.outputs[0])) {
      const Operand slot = part.second;
      clear(lower, slot);
      if (!whole || lower.lanes().local_lanes().begin + part.first.begin > 0) continue;
      // Added, not copied: -0 then becomes +0 here, as it would among other ranks' zeros.
      add_term(lower, "gradient.first_lane", whole, slot, Stream::main);
    }
  }
};

template <int W>
struct PackAdder {
  using Part = device::Pack<W>;

  LOCKSTEP_HD Part load(const float* slot, Index i, int /*lanes*/) const {
    return device::load<W>(slot + i);
  }
  LOCKSTEP_HD Part merge(const Part& left, const Part& right) const { return left + right; }
};

struct FinishSlice {
  BoundTree tree;
  float* sum;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    device::store(sum + i, tree.fold(PackAdder<W>{}, i));
  }
};

/// Adds this rank's subtrees into the first plane, outside the tree, so that it has one term to
/// send.
void add_planes(Lowering& lower, int bank, Range span) {
  const Operand sum = lower.bank_plane(bank, 0).elements(span);
  for (Index i = 1; i < lower.graph().variables().banks()[bank].planes; ++i) {
    const Operand plane = lower.bank_plane(bank, i).elements(span);
    add_term(lower, "gradient.add_plane", plane, sum, Stream::exchange);
  }
}

/// All-to-all, the rest of the tree on this rank's slice, then all-gather.
class ExchangeBucket final : public Op {
 public:
  ExchangeBucket(int bank, Range span, Exchange exchange)
      : bank_(bank), span_(span), exchange_(exchange) {}

  std::string_view name() const override { return "exchange_bucket"; }

  void lower(Lowering& lower, const Node& /*node*/) const override {
    constexpr auto kChannel = comm::Channel::gradients;
    const comm::Lanes& lanes = lower.lanes();
    const Operand bucket = lower.bank_plane(bank_, 0).elements(span_);
    if (exchange_ != Exchange::exact) add_planes(lower, bank_, span_);
    if (exchange_ == Exchange::none) return;
    if (exchange_ == Exchange::bf16) return sum_over_ranks(lower, bucket, DType::bf16);
    if (!lanes.ordered()) return lower.all_reduce(kChannel, bucket);

    const Index length = span_.size() / lanes.ranks();
    const auto slice_of = [&](int rank, Index plane) {
      const Index begin = span_.begin + rank * length;
      return lower.bank_plane(bank_, plane).elements({begin, begin + length});
    };
    const Index per_rank = most_subtrees(lanes);
    const Index held = std::ssize(lanes.subtrees_of(lanes.rank()));
    const Operand slots = lower.temporary(DType::f32, {lanes.ranks() * per_rank, length});
    std::vector<Lowering::Transfer> sends;
    std::vector<Lowering::Transfer> receives;
    for (int peer = 0; peer < lanes.ranks(); ++peer) {
      for (Index i = 0; i < held; ++i) sends.push_back({peer, slice_of(peer, i)});
      for (Index i = 0; i < std::ssize(lanes.subtrees_of(peer)); ++i) {
        receives.push_back({peer, slots.slice({peer * per_rank + i, peer * per_rank + i + 1})});
      }
    }
    lower.exchange(kChannel, std::move(sends), std::move(receives));

    const Tree tree = tree_of_subtrees(lower, slots);
    const Operand mine = slice_of(lanes.rank(), 0);
    lower.launch(
        "gradient.finish_slice",
        [=](Binder& on) {
          device::map(on.queue(), 1, length, FinishSlice{tree.bind(on), on.write<float>(mine)});
        },
        Stream::exchange);
    lower.all_gather(kChannel, mine, bucket);
  }

 private:
  int bank_;
  Range span_;
  Exchange exchange_;
};

}  // namespace

void add_term(Lowering& lower, std::string name, const Operand& term, const Operand& sum,
              Stream stream) {
  lower.launch(
      std::move(name),
      [=](Binder& on) {
        device::map(on.queue(), 1, sum.size(), AddTerm{on.read<float>(term), on.write<float>(sum)});
      },
      stream);
}

GradientStore::GradientStore(Graph& graph, std::vector<bool> reached, Exchange exchange)
    : graph_(&graph), exchange_(exchange) {
  const comm::Lanes& lanes = graph.lanes();
  Variables& variables = graph.variables();
  variables.close_parameters(lanes.ranks());
  const Index planes = std::ssize(lanes.subtrees_of(lanes.rank()));
  result_ = {variables.companion({.name = kGradientBank, .planes = planes}), std::move(reached)};

  const Index size = variables.plane_size(result_.bank);
  for (Index begin = 0; begin < size; begin = buckets_.back().span.end) {
    const Index length =
        round_up(begin == 0 ? kFirstBucket : kBucket, lanes.ranks() * kVariableBlock);
    buckets_.push_back({{begin, std::min(size, begin + length)}});
  }
  for (std::size_t i = 0; i < result_.reached.size(); ++i) {
    const Variable& variable = variables.all()[i];
    if (result_.reached[i]) {
      for (Bucket& bucket : buckets_) {
        if (overlap(bucket.span, variable.span())) ++bucket.missing;
      }
    } else if (variable.is_parameter()) {
      // Another plan may have left a gradient here.
      const Value zeros =
          emit(graph, AsParts{}, {Value{}}, {DType::f32, variable.shape, Placement::subtree});
      graph.edit(zeros).home = Home{result_.bank, variable.offset};
    }
  }
}

void GradientStore::put(Value parameter, Value gradient, bool unshared) {
  Graph& graph = *graph_;
  const Variable variable = graph.variables().all()[graph.info(parameter).variable.value()];
  const Type stored{DType::f32, variable.shape, Placement::subtree};
  const auto producer = graph.info(gradient).producer;
  if (graph.type(gradient).placement == Placement::replicated) {
    gradient = emit(graph, AsParts{}, {gradient}, stored);
  } else if (unshared && producer && graph.nodes()[*producer].op->can_sum_subtrees()) {
    graph.edit(gradient).type = stored;
  } else {
    gradient = emit(graph, SumSubtrees{}, {gradient}, stored);
  }
  graph.edit(gradient).home = Home{result_.bank, variable.offset};
  for (Bucket& bucket : buckets_) {
    if (overlap(bucket.span, variable.span()) && --bucket.missing == 0) exchange(bucket);
  }
}

void GradientStore::exchange(const Bucket& bucket) {
  if (graph_->lanes().ranks() == 1) return;
  graph_->add(std::make_shared<ExchangeBucket>(result_.bank, bucket.span, exchange_), {}, {});
}

}  // namespace lockstep::graph
