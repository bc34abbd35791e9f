#include "lockstep/tasks/training_graph.hpp"

#include "lockstep/graph/ops.hpp"

namespace lockstep::tasks {

TrainingGraph training_graph(const Task& task, graph::Variables& variables,
                             const comm::Lanes& lanes, const nn::OptimizerOptions& optimizer) {
  TrainingGraph step{graph::Graph(variables, lanes, graph::Phase::training)};
  graph::Graph& graph = step.graph;
  graph::Value loss;
  for (const auto& [name, term] : task.build_losses(graph, 0)) {
    step.terms.push_back(name);
    graph.output("loss/" + name, term);
    loss = loss ? add(graph, loss, term) : term;
  }
  graph.output("loss", loss);
  fuse(graph);
  const graph::Value rate =
      graph.input("learning_rate", {DType::f32, {}, graph::Placement::replicated});
  step.minimization = nn::minimize(graph, loss, rate, optimizer);
  if (step.minimization.skipped) graph.output("skipped", step.minimization.skipped);
  return step;
}

graph::Graph prediction_graph(const Task& task, graph::Variables& variables, Index passes) {
  const ChunkShape chunk = task.chunk();
  graph::Graph graph(variables, {chunk.samples / passes, chunk.lanes / passes},
                     graph::Phase::evaluation);
  for (const auto& [name, value] : task.build_predictions(graph)) graph.output(name, value);
  fuse(graph);
  return graph;
}

}  // namespace lockstep::tasks
