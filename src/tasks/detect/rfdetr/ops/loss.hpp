#pragma once

#include "lockstep/graph/graph.hpp"

namespace lockstep::tasks::detect::rfdetr {

/// Sets of queries, each of which is matched to a sample's truths by itself.
struct SetProblem {
  /// As in Predictions.
  graph::Value logits;
  graph::Value boxes;
  /// As in TruthInputs.
  graph::Value true_boxes;
  graph::Value labels;
  /// In one set.
  Index queries = 0;
};

/// The three terms, in the order of set_losses.
enum Term : Index { class_term, l1_term, giou_term, term_count };

struct TermWeights {
  float classes = 0;
  float l1 = 0;
  float giou = 0;
};

/// int32 [N, sets, queries]: each query's truth, or -1, at the least total cost.
graph::Value match_queries(graph::Graph& graph, const SetProblem& problem,
                           const TermWeights& weights);

/// fp32 [N, sets, term_count]: each term summed over a set. A matched query's class is drawn to a
/// blend of its score and its IoU, and every other score is drawn to 0 by a focal loss.
graph::Value set_losses(graph::Graph& graph, const SetProblem& problem, graph::Value matches);

/// A replicated scalar: 1 over `groups` times the truths of the global batch, or 1 without any.
graph::Value per_truth(graph::Graph& graph, graph::Value labels, Index groups);

}  // namespace lockstep::tasks::detect::rfdetr
