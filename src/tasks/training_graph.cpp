#include "lockstep/tasks/training_graph.hpp"

#include "lockstep/base/error.hpp"
#include "lockstep/graph/ops.hpp"

namespace lockstep::tasks {
namespace {

std::vector<graph::Output> losses(const Task& task, graph::Graph& graph,
                                  const nn::Freezing& freezing, const StepKind& kind) {
  if (kind.frozen)
    graph.freeze([freezing](const std::string& name) { return freezing.holds(name); });
  std::vector<graph::Output> terms = task.build_losses(graph, kind.size);
  freezing.check(graph.variables());
  return terms;
}

}  // namespace

TrainingGraph training_graph(const Task& task, graph::Variables& variables,
                             const comm::Lanes& lanes, nn::OptimizerOptions optimizer,
                             const StepKind& kind) {
  optimizer.sparse_scales = task.sparse_scales();
  if (optimizer.sparsity > 0 && optimizer.sparse_scales.empty()) {
    throw BadInput(
        "sparsity.strength is set, but this model has no layer that it applies to. It is for "
        "Darknet networks; see sparsity.mode.");
  }
  TrainingGraph step{graph::Graph(variables, lanes, graph::Phase::training)};
  graph::Graph& graph = step.graph;
  graph::Value loss;
  for (const auto& [name, term] : losses(task, graph, optimizer.freezing, kind)) {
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

graph::Graph calibration_graph(const Task& task, graph::Variables& variables,
                               const comm::Lanes& lanes, const nn::Freezing& freezing,
                               const StepKind& kind) {
  graph::Graph graph(variables, lanes, graph::Phase::calibration);
  // As outputs they keep every batch norm in the plan.
  for (const auto& [name, term] : losses(task, graph, freezing, kind)) graph.output(name, term);
  fuse(graph);
  return graph;
}

graph::Graph prediction_graph(const Task& task, graph::Variables& variables, Index passes) {
  const ChunkShape chunk = task.chunk();
  return prediction_graph(task, variables, {chunk.samples / passes, chunk.lanes / passes});
}

graph::Graph prediction_graph(const Task& task, graph::Variables& variables,
                              const comm::Lanes& lanes) {
  graph::Graph graph(variables, lanes, graph::Phase::evaluation);
  for (const auto& [name, value] : task.build_predictions(graph)) graph.output(name, value);
  fuse(graph);
  return graph;
}

}  // namespace lockstep::tasks
