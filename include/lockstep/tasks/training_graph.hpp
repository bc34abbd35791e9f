#pragma once

#include <string>
#include <vector>

#include "lockstep/graph/graph.hpp"
#include "lockstep/nn/optimizer.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

/// One whole training step. Besides the task's inputs it takes the scalar "learning_rate"; it gives
/// "loss", each term as "loss/<term>" and, with fp16, "skipped".
struct TrainingGraph {
  graph::Graph graph;
  std::vector<std::string> terms;
  nn::Minimization minimization;
};

TrainingGraph training_graph(const Task& task, graph::Variables& variables,
                             const comm::Lanes& lanes, const nn::OptimizerOptions& optimizer);

/// For the Evaluator.
graph::Graph prediction_graph(const Task& task, graph::Variables& variables);

}  // namespace lockstep::tasks
