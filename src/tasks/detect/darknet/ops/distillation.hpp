#pragma once

#include "lockstep/graph/graph.hpp"

namespace lockstep::tasks::darknet {

/// How far a head's `logits` are from a teacher's, for each sample: fp32 [N]. Objectness counts in
/// every slot; a slot's box and classes count by the teacher's objectness (Mehta and Ozturk, 2018).
/// Sizes are compared by half their squared difference, and the rest as probabilities, by their
/// Kullback-Leibler divergence. No gradient reaches the teacher.
graph::Value distillation_loss(graph::Graph& graph, graph::Value logits, graph::Value teacher,
                               Index classes);

}  // namespace lockstep::tasks::darknet
