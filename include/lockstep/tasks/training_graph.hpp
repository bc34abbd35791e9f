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

/// For the Evaluator. It takes a chunk in `passes` runs, a divisor of its lanes: more passes need
/// less memory, and give the same bits.
graph::Graph prediction_graph(const Task& task, graph::Variables& variables, Index passes = 1);

}  // namespace lockstep::tasks
