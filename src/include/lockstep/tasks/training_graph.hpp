#pragma once

#include <compare>
#include <string>
#include <vector>

#include "lockstep/graph/graph.hpp"
#include "lockstep/nn/optimizer.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

/// What tells a run's training graphs apart.
struct StepKind {
  /// One of the task's sizes.
  Index size = 0;
  /// Whether the optimiser's `freezing` applies.
  bool frozen = false;

  friend auto operator<=>(const StepKind&, const StepKind&) = default;
};

/// One whole training step. Besides the task's inputs it takes the scalar "learning_rate"; it gives
/// "loss", each term as "loss/<term>" and, with fp16, "skipped".
struct TrainingGraph {
  graph::Graph graph;
  std::vector<std::string> terms;
  nn::Minimization minimization;
};

TrainingGraph training_graph(const Task& task, graph::Variables& variables,
                             const comm::Lanes& lanes, nn::OptimizerOptions optimizer,
                             const StepKind& kind = {});

/// A step's forward pass alone, in graph::Phase::calibration.
graph::Graph calibration_graph(const Task& task, graph::Variables& variables,
                               const comm::Lanes& lanes, const nn::Freezing& freezing,
                               const StepKind& kind);

/// For the Evaluator. It takes a chunk in `passes` runs, a divisor of its lanes: more passes need
/// less memory, and give the same bits.
graph::Graph prediction_graph(const Task& task, graph::Variables& variables, Index passes = 1);
/// The prediction graph for any batch, as `lanes` cuts it.
graph::Graph prediction_graph(const Task& task, graph::Variables& variables,
                              const comm::Lanes& lanes);

}  // namespace lockstep::tasks
