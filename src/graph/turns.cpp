#include "lockstep/graph/turns.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/tree.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/passes.hpp"

#include "graph/gradient_store.hpp"

namespace lockstep::graph {
namespace {

struct Turn {
  Range lanes;
  /// Which of the rank's subtrees it belongs to, and whether it is the first turn of that.
  Index subtree = 0;
  bool opens = false;
  /// The nodes of the tree that are complete after it.
  int merges = 0;
};

/// A turn is lowered as the share of one of many equal ranks, so it must be such a share.
void split_into_turns(Range node, Index count, Index most_lanes, std::vector<Turn>& turns) {
  const Index size = node.size();
  if (size <= most_lanes && count % size == 0 && node.begin % size == 0) {
    return turns.push_back({node});
  }
  const Index middle = node.begin + left_lanes(size);
  split_into_turns({node.begin, middle}, count, most_lanes, turns);
  split_into_turns({middle, node.end}, count, most_lanes, turns);
  ++turns.back().merges;
}

std::vector<Turn> turns_of(const comm::Lanes& lanes, Index most_lanes) {
  std::vector<Turn> turns;
  Index subtree = 0;
  for (const Range& held : lanes.subtrees_of(lanes.rank())) {
    const std::size_t first = turns.size();
    split_into_turns(held, lanes.count(), most_lanes, turns);
    turns[first].opens = true;
    for (std::size_t i = first; i < turns.size(); ++i) turns[i].subtree = subtree;
    ++subtree;
  }
  return turns;
}

/// The values of `whole`, as a rank that holds only `lanes` sees them. Gradients lose their homes.
Graph graph_for_turn(const Graph& whole, Range lanes) {
  const Index count = whole.lanes().count();
  Graph graph(whole.variables(),
              {whole.batch(), count, static_cast<int>(count / lanes.size()),
               static_cast<int>(lanes.begin / lanes.size())},
              whole.phase());
  for (std::size_t i = 0; i < whole.value_count(); ++i) {
    // Any new value will do, to be overwritten.
    const Value value = graph.whole_bank(Variables::kParameters);
    ValueInfo& info = graph.edit(value) = whole.info(value);
    info.producer.reset();
    if (info.type.placement == Placement::subtree) info.home.reset();
  }
  return graph;
}

void copy_for_turn(Lowering& lower, const Operand& from, const Operand& to, device::Stream stream) {
  lower.launch(
      "turn.copy",
      [=](Binder& on) { device::copy_bytes(on.queue(), on.read(from), on.write(to), to.bytes()); },
      stream);
}

/// Lowers some nodes once for each turn, into the launches and buffers of the whole graph.
class TurnLowering {
 public:
  TurnLowering(Lowering& whole, const Node& ports) : whole_(&whole), ports_(&ports) {
    for (const Value input : ports.inputs) operands_[input.id] = whole[input];
    for (const Value output : ports.outputs) {
      if (placement_of(output) == Placement::subtree) {
        sums_[output.id].planes = whole.parts(output);
      } else {
        operands_[output.id] = whole[output];
      }
    }
  }

  void lower(const std::vector<Node>& nodes, const Turn& turn) {
    const Graph graph = graph_for_turn(whole_->graph(), turn.lanes);
    Lowering lower(graph, whole_->device(), nullptr);
    std::swap(lower.buffers(), whole_->buffers());
    for (const Value input : ports_->inputs) {
      if (placement_of(input) == Placement::replicated) {
        lower.view(input, operands_.at(input.id));
      } else {
        // A slice would not be aligned as kernels expect.
        copy_for_turn(lower, share_of(input, turn), lower[input], device::Stream::main);
      }
    }
    for (const Node& node : nodes) {
      node.op->lower(lower, node);
      for (const Value output : node.outputs) {
        if (sums_.contains(output.id)) {
          add_to_sum(lower, output, turn);
        } else if (operands_.contains(output.id)) {
          copy_for_turn(lower, lower[output], share_of(output, turn), device::Stream::main);
        }
      }
    }
    std::swap(lower.buffers(), whole_->buffers());
    for (LoweredLaunch& launch : lower.launches()) {
      if (launch.channel) throw Failure("an op without a replicated result has a collective");
      whole_->launches().push_back(std::move(launch));
    }
  }

 private:
  struct Sum {
    std::vector<std::pair<Range, Operand>> planes;
    /// Left subtrees that wait for their right ones. The first lies in the gradients' bank.
    std::vector<Operand> waiting;
  };

  Placement placement_of(Value value) const { return whole_->graph().info(value).type.placement; }

  Operand share_of(Value value, const Turn& turn) const {
    const comm::Lanes& lanes = whole_->lanes();
    const Index rows = placement_of(value) == Placement::sample ? lanes.samples_per_lane() : 1;
    const Index first = lanes.local_lanes().begin;
    return operands_.at(value.id).slice(
        {(turn.lanes.begin - first) * rows, (turn.lanes.end - first) * rows});
  }

  void add_to_sum(Lowering& lower, Value gradient, const Turn& turn) {
    auto& [planes, waiting] = sums_.at(gradient.id);
    const Operand part = lower.parts(gradient).at(0).second;
    if (turn.opens) {
      waiting = {planes.at(turn.subtree).second};
      return copy_for_turn(lower, part, waiting[0], device::Stream::side);
    }
    waiting.push_back(part);
    for (int i = 0; i < turn.merges; ++i) {
      const Operand right = waiting.back();
      waiting.pop_back();
      add_term(lower, "turn.add", right, waiting.back(), device::Stream::side);
    }
  }

  Lowering* whole_;
  const Node* ports_;
  /// By value, of those that enter or leave the turns.
  std::map<int, Operand> operands_;
  std::map<int, Sum> sums_;
};

class InTurns final : public Op {
 public:
  InTurns(std::vector<Node> nodes, Index most_lanes)
      : nodes_(std::move(nodes)), most_lanes_(most_lanes) {}

  std::string_view name() const override { return "in_turns"; }

  void lower(Lowering& lower, const Node& node) const override {
    TurnLowering each(lower, node);
    for (const Turn& turn : turns_of(lower.lanes(), most_lanes_)) each.lower(nodes_, turn);
  }

 private:
  std::vector<Node> nodes_;
  Index most_lanes_;
};

/// A graph's nodes, by when they run.
struct Stages {
  std::vector<Node> before;
  std::vector<Node> in_turns;
  std::vector<Node> after;
};

std::optional<Stages> stages_of(const Graph& graph) {
  const auto any_is = [&](const std::vector<Value>& values, bool replicated) {
    return std::ranges::any_of(values, [&](Value value) {
      return value && (graph.info(value).type.placement == Placement::replicated) == replicated;
    });
  };
  const auto makes_samples = [&](Value value) {
    return graph.info(value).type.placement == Placement::sample;
  };
  const auto is_made_in_turns = [&](Value value) {
    return any_is({value}, false) && graph.info(value).producer;
  };
  Stages stages;
  std::vector<bool> feeds_samples(graph.value_count());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const bool takes_parts = any_is(node.inputs, false);
    if (!node.outputs.empty() && !any_is(node.outputs, true) &&
        (takes_parts || std::ranges::any_of(node.outputs, makes_samples))) {
      stages.in_turns.push_back(node);
    } else if (std::ranges::any_of(node.outputs,
                                   [&](Value out) { return feeds_samples[out.id]; })) {
      // The batch's own inputs, such as its labels, are there before any turn.
      if (std::ranges::any_of(node.inputs, is_made_in_turns)) return std::nullopt;
      stages.before.push_back(node);
    } else {
      // It writes to a variable, which the per-sample work that follows it may read.
      if (node.outputs.empty() && !node.inputs.empty() && !stages.in_turns.empty()) {
        return std::nullopt;
      }
      stages.after.push_back(node);
      continue;
    }
    for (const Value input : node.inputs) {
      if (input) feeds_samples[input.id] = true;
    }
  }
  for (auto* nodes : {&stages.before, &stages.in_turns, &stages.after})
    std::ranges::reverse(*nodes);
  return stages;
}

}  // namespace

bool can_take_turns(const Graph& graph) {
  Graph used = graph;
  remove_unused(used);
  return graph.lanes().ordered() && stages_of(used);
}

Index count_turns(const comm::Lanes& lanes, Index most_lanes) {
  return std::ssize(turns_of(lanes, most_lanes));
}

void take_turns(Graph& graph, Index most_lanes, const device::DeviceInfo& device) {
  // These passes cannot see into the new node.
  ready_for_device(graph, device);
  std::optional<Stages> stages = stages_of(graph);
  if (!stages) throw Failure("lanes cannot take turns where samples depend on each other");

  std::set<int> used_later;
  for (const Node& node : stages->after) {
    for (const Value input : node.inputs) used_later.insert(input.id);
  }
  for (const auto& [name, value] : graph.outputs()) used_later.insert(value.id);
  Node ports;
  std::set<int> known;
  for (const Node& node : stages->in_turns) {
    // A fused node lists what its parts hand to each other as both.
    for (const Value output : node.outputs) {
      known.insert(output.id);
      if (used_later.contains(output.id) || graph.info(output).home)
        ports.outputs.push_back(output);
    }
    for (const Value input : node.inputs) {
      if (input && known.insert(input.id).second) ports.inputs.push_back(input);
    }
  }
  ports.op = std::make_shared<InTurns>(std::move(stages->in_turns), most_lanes);
  std::vector<Node> nodes = std::move(stages->before);
  nodes.push_back(std::move(ports));
  std::ranges::move(stages->after, std::back_inserter(nodes));
  graph.replace_nodes(std::move(nodes));
}

}  // namespace lockstep::graph
