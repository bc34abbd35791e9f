#pragma once

#include "lockstep/graph/graph.hpp"

/// Losses with a target for each class, such as mixed or weighted labels. All operands are fp32
/// [N, C], each sample's loss is [N], and only the logits get a gradient.
namespace lockstep::graph {

/// The sum over the classes of -targets log softmax(logits). The targets need not sum to 1.
Value soft_cross_entropy(Graph& graph, Value logits, Value targets);

/// The mean over the classes of -present log sigmoid(logits) - absent log sigmoid(-logits).
Value binary_cross_entropy(Graph& graph, Value logits, Value present, Value absent);

}  // namespace lockstep::graph
