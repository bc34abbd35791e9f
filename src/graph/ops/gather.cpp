#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

namespace lockstep::graph {
namespace {

void copy(Lowering& lower, const std::string& name, const Operand& from, const Operand& to) {
  lower.launch(name, [=](Binder& on) {
    device::copy_bytes(on.queue(), on.read(from), on.write(to), to.bytes());
  });
}

/// This rank's rows of a replicated value.
struct OwnSamples final : Op {
  std::string_view name() const override { return "gather.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    copy(lower, "gather.gradient", lower[node.inputs[0]].slice(lower.lanes().local_samples()),
         lower[node.outputs[0]]);
  }
};

struct Gather final : Op {
  std::string_view name() const override { return "gather"; }

  void lower(Lowering& lower, const Node& node) const override {
    const comm::Lanes& lanes = lower.lanes();
    const Operand mine = lower[node.inputs[0]];
    const Operand all = lower[node.outputs[0]];
    if (lanes.ranks() == 1) return copy(lower, "gather", mine, all);
    if (lanes.even()) return lower.all_gather(comm::Channel::statistics, mine, all);
    std::vector<Lowering::Transfer> sends;
    std::vector<Lowering::Transfer> receives;
    for (int peer = 0; peer < lanes.ranks(); ++peer) {
      sends.push_back({peer, mine});
      receives.push_back({peer, all.slice(lanes.samples_of(peer))});
    }
    lower.exchange(comm::Channel::statistics, std::move(sends), std::move(receives));
  }

  // Every rank has computed the whole gradient, with every rank's terms in it.
  void derive(Backward& backward) const override {
    backward.of_input[0] = emit(backward.graph, OwnSamples{}, {backward.gradient},
                                backward.graph.type(backward.node.inputs[0]));
  }
};

}  // namespace

Value gather(Graph& graph, Value x) {
  const Type type = graph.type(x);
  require(type.placement == Placement::sample, graph, "gather", "a sample value", {x});
  return emit(graph, Gather{}, {x}, {type.dtype, type.shape, Placement::replicated});
}

}  // namespace lockstep::graph
