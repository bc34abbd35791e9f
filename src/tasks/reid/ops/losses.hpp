#pragma once

#include <cstdint>
#include <string>

#include "lockstep/graph/graph.hpp"

/// Each loss here turns a row of an fp32 matrix, an anchor's, into one number. A u8 matrix of
/// Relations says what each column is to that anchor. Pairs within the batch are made from
/// replicated values only, so a loss on a rank's own pairs cannot be written.
namespace lockstep::tasks::reid {

enum class Relation : std::uint8_t { none, itself, positive, negative };

/// [N, classes]: a sample's own class is its positive.
graph::Value class_relations(graph::Graph& graph, graph::Value labels, Index classes);
/// [N, N], of gathered labels.
graph::Value pair_relations(graph::Graph& graph, graph::Value labels);

/// The Euclidean distances [N, N] between gathered fp32 `features` [N, width]; at least 1e-6.
graph::Value pairwise_distances(graph::Graph& graph, graph::Value features);
/// `offset` + `factor` times the squared distances between `features`. Between unit vectors, the
/// cosine is 1 - squares / 2.
graph::Value pairwise_squares(graph::Graph& graph, graph::Value features, float factor,
                              float offset = 0);

struct MemoryOptions {
  /// The prefix of its variables, which belong to the optimiser's state.
  std::string name;
  /// At least the batch.
  Index size = 0;
  /// The first step that fills it.
  Index start = 0;
};

/// Sample values [N, size].
struct MemoryComparison {
  graph::Value cosines;
  graph::Value relations;
};

/// Puts the global batch's `unit` features in place of the oldest in a memory, then compares each
/// sample with the whole of it. Only the samples get a gradient. A slot follows from the step, so
/// every rank holds the same memory and there is no cursor to save.
MemoryComparison remember(graph::Graph& graph, graph::Value unit, graph::Value labels,
                          const MemoryOptions& options);

/// -alpha (1 - p)^gamma ln p, for the probability p of the sample's class.
graph::Value focal_losses(graph::Graph& graph, graph::Value logits, graph::Value relations,
                          float alpha, float gamma);
/// The cross-entropy with a target that gives the other classes alpha p, held constant.
graph::Value adaptive_cross_entropy(graph::Graph& graph, graph::Value logits,
                                    graph::Value relations, float alpha);

enum class Mining {
  /// The farthest positive and the nearest negative; of equal ones the first.
  hard,
  /// Means weighted by the softmax of the distance, or for negatives of its opposite.
  weighted,
};

/// max(0, positive - negative + margin), or with a margin of 0, softplus(positive - negative). An
/// anchor is its own positive.
graph::Value triplet_losses(graph::Graph& graph, graph::Value distances, graph::Value relations,
                            Mining mining, float margin);

struct PairLoss {
  enum class Kind {
    /// softplus(logsumexp of the positives' -gamma score + logsumexp of the negatives' gamma
    /// score), with the circle loss's scores.
    circle,
    /// As `circle`, with the cosine as a positive's score and cosine + margin as a negative's.
    cosface,
    /// The sum of the positives' 1 - cosine, and of the negatives' cosines that exceed the margin.
    contrastive,
  };
  Kind kind = Kind::circle;
  float margin = 0;
  float gamma = 1;
};

/// An anchor is not its own positive.
graph::Value pair_losses(graph::Graph& graph, graph::Value cosines, graph::Value relations,
                         const PairLoss& loss);

}  // namespace lockstep::tasks::reid
