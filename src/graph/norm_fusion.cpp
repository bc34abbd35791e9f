// Moves the passes of batch norms into the convolutions and pools beside them. This comes last,
// since recomputation decides which tensors are at hand when.

#include <algorithm>
#include <utility>

#include "lockstep/graph/passes.hpp"

#include "graph/ops/batch_norm.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/max_pool.hpp"

namespace lockstep::graph {
namespace {

using device::ConvPass;
using device::NormPass;

void take_as_residual(Node& pass, const Node& of_shortcut) {
  pass.inputs[NormInputs::kResidual] = of_shortcut.inputs[NormInputs::kX];
  pass.inputs[NormInputs::kResidualStatistics] = of_shortcut.inputs[NormInputs::kStatistics];
  pass.inputs[NormInputs::kResidualShift] = of_shortcut.inputs[NormInputs::kShift];
}

class NormFuser {
 public:
  explicit NormFuser(Graph& graph)
      : graph_(&graph), nodes_(graph.nodes()), users_(graph.value_count()), passes_(nodes_.size()) {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      for (const Value input : nodes_[i].inputs) {
        if (input) users_[input.id].push_back(i);
      }
    }
    for (const auto& [name, value] : graph.outputs()) users_[value.id].push_back(nodes_.size());
  }

  void run() {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (is_pass(i, NormPass::output)) absorb_norm_of_residual(i);
      if (is_pass(i, NormPass::output)) move_into_pool(i);
      if (is_pass(i, NormPass::moments)) move_moments(i);
      if (is_pass(i, NormPass::gradient_sums)) move_gradient_sums(i);
      if (is_pass(i, NormPass::gradient_sums)) join_sums_of_block_end(i);
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (is_pass(i, NormPass::output)) move_before(i, ConvPass::forward);
      if (is_pass(i, NormPass::input_gradient)) move_before(i, ConvPass::data_gradient);
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (passes_[i].before.op || passes_[i].after.op)
        nodes_[i] = with_norms(nodes_[i], passes_[i]);
    }
    std::erase_if(nodes_, [](const Node& node) { return !node.op; });
    graph_->replace_nodes(std::move(nodes_));
  }

 private:
  /// Null unless the node is still there and is a pass that a convolution can do.
  const NormPassOp* pass_at(std::size_t i) const {
    const auto* op =
        i < nodes_.size() ? dynamic_cast<const NormPassOp*>(nodes_[i].op.get()) : nullptr;
    return op != nullptr && op->suits_convolution() ? op : nullptr;
  }
  bool is_pass(std::size_t i, NormPass pass) const {
    return pass_at(i) != nullptr && pass_at(i)->pass() == pass;
  }

  std::optional<device::ConvShape> convolution_at(std::size_t i, ConvPass pass) const {
    if (i >= nodes_.size() || !nodes_[i].op) return std::nullopt;
    const bool narrow = !nodes_[i].inputs.empty() && nodes_[i].inputs[0] &&
                        size_of(graph_->type(nodes_[i].inputs[0]).dtype) == 2;
    return narrow ? shape_if_convolution(*nodes_[i].op, pass) : std::nullopt;
  }

  /// The node that makes `value`, or one past the last if none does.
  std::size_t maker(Value value) const {
    return value ? graph_->info(value).producer.value_or(nodes_.size()) : nodes_.size();
  }
  bool made_before(Value value, std::size_t i) const {
    return maker(value) < i || maker(value) == nodes_.size();
  }
  bool has_room_after(std::size_t i, ConvPass pass) const {
    return convolution_at(i, pass) && !passes_[i].after.op;
  }

  /// A shortcut's norm is applied where its output would have been read.
  void absorb_norm_of_residual(std::size_t i) {
    const std::vector<Value>& in = nodes_[i].inputs;
    const std::size_t other = maker(in[NormInputs::kResidual]);
    if (!is_pass(other, NormPass::output) || pass_at(other)->activation() != Activation::linear ||
        nodes_[other].inputs[NormInputs::kResidual] ||
        users_[in[NormInputs::kResidual].id].size() > 1) {
      return;
    }
    take_as_residual(nodes_[i], std::exchange(nodes_[other], {}));
  }

  void move_into_pool(std::size_t i) {
    const std::vector<std::size_t>& users = users_[nodes_[i].outputs[0].id];
    if (users.size() != 1 || users[0] == nodes_.size() || nodes_[i].inputs[NormInputs::kResidual])
      return;
    if (auto pool = pool_of_norm(nodes_[users[0]], nodes_[i])) {
      nodes_[users[0]] = std::move(*pool);
      nodes_[i] = {};
    }
  }

  void move_moments(std::size_t i) {
    const std::size_t convolution = maker(nodes_[i].inputs[NormInputs::kX]);
    if (!has_room_after(convolution, ConvPass::forward)) return;
    nodes_[i].inputs[NormInputs::kX] = {};
    passes_[convolution].after = std::exchange(nodes_[i], {});
  }

  /// The convolution then writes g, and its own result is nowhere.
  void move_gradient_sums(std::size_t i) {
    Node sums = nodes_[i];
    Value& second = sums.inputs[NormInputs::kSecondDy];
    Value dy = std::exchange(sums.inputs[NormInputs::kDy], {});
    if (second && maker(dy) < maker(second)) std::swap(dy, second);
    const std::size_t convolution = maker(dy);
    if (!has_room_after(convolution, ConvPass::data_gradient) ||
        convolution_at(convolution, ConvPass::data_gradient)->stride > 1 ||
        !std::ranges::all_of(sums.inputs, [&](Value in) { return made_before(in, convolution); })) {
      return;
    }
    const bool keeps_g = sums.outputs.size() > 1;
    const auto only_wants_g = [&](std::size_t user) {
      return user == i || (!keeps_g && is_pass(user, NormPass::input_gradient) &&
                           pass_at(user)->activation() == pass_at(i)->activation() &&
                           nodes_[user].inputs[NormInputs::kStatistics] ==
                               sums.inputs[NormInputs::kStatistics] &&
                           nodes_[user].inputs[NormInputs::kX] == sums.inputs[NormInputs::kX]);
    };
    if (!std::ranges::all_of(users_[dy.id], only_wants_g)) return;
    for (const std::size_t user : users_[dy.id]) {
      if (user != i)
        nodes_[user].op =
            std::make_shared<NormPassOp>(NormPass::input_gradient, Activation::linear);
    }
    if (keeps_g) {
      nodes_[convolution].outputs[0] = sums.outputs[1];
      graph_->edit(sums.outputs[1]).producer = convolution;
    }
    sums.outputs.resize(1);
    passes_[convolution].after = std::move(sums);
    nodes_[i] = {};
  }

  /// A shortcut's norm takes its sums from the g that a convolution has just formed.
  void join_sums_of_block_end(std::size_t i) {
    const std::vector<Value>& in = nodes_[i].inputs;
    const std::size_t convolution = maker(in[NormInputs::kDy]);
    if (convolution == nodes_.size() || pass_at(i)->activation() != Activation::linear) return;
    Node& sums = passes_[convolution].after;
    if (!sums.op || sums.inputs[NormInputs::kResidual] ||
        !made_before(in[NormInputs::kX], convolution)) {
      return;
    }
    take_as_residual(sums, nodes_[i]);
    sums.outputs = {sums.outputs[0], Value{}, nodes_[i].outputs[0]};
    nodes_[i] = {};
  }

  /// The pass goes into the first user of its result, which keeps that for the others.
  void move_before(std::size_t i, ConvPass pass) {
    const Value result = nodes_[i].outputs[0];
    const std::vector<std::size_t>& users = users_[result.id];
    if (users.empty()) return;
    const auto shape = convolution_at(users[0], pass);
    if (!shape || !shape->visits_each_pixel_once(pass) || nodes_[users[0]].inputs[0] != result)
      return;
    // Ranks that recompute differently fuse differently. A dx that led to another norm's exchange
    // could then wait for different ones on each, and the ranks would order them differently.
    const auto forms_weight_gradient = [&](std::size_t user) {
      return convolution_at(user, ConvPass::weight_gradient).has_value();
    };
    if (pass == ConvPass::data_gradient &&
        !std::all_of(users.begin() + 1, users.end(), forms_weight_gradient))
      return;
    // Sums that have moved into an earlier convolution may need a recomputed output or its signs.
    const auto needed_sooner = [&](Value output) { return earliest_use(output) < users[0]; };
    if (std::ranges::any_of(nodes_[i].outputs, needed_sooner)) return;
    passes_[users[0]].before = std::exchange(nodes_[i], {});
  }

  /// Counting the passes that have moved into a convolution.
  std::size_t earliest_use(Value value) const {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (std::ranges::count(nodes_[i].inputs, value) +
              std::ranges::count(passes_[i].after.inputs, value) >
          0)
        return i;
    }
    return nodes_.size();
  }

  Graph* graph_;
  std::vector<Node> nodes_;
  /// By value: the nodes that used it before any moved, in order, and one past the last for an
  /// output.
  std::vector<std::vector<std::size_t>> users_;
  /// By node.
  std::vector<NormsBeside> passes_;
};

}  // namespace

void fuse_norms_into_convolutions(Graph& graph) {
  NormFuser(graph).run();
}

}  // namespace lockstep::graph
