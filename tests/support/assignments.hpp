#pragma once

#include "lockstep/graph/plan.hpp"
#include "lockstep/graph/query_ops.hpp"

namespace lockstep::testing {

/// Runs graph::assign_rows by itself.
inline Tensor assigned_rows(device::Device& device, const Tensor& costs, const Tensor& labels) {
  graph::Variables variables;
  graph::Graph g(variables, {costs.shape[0], 1}, graph::Phase::evaluation);
  const graph::Value all =
      g.input("costs", {DType::f32, costs.shape, graph::Placement::sample, graph::Layout::plain});
  g.output("rows", assign_rows(g, all, g.input("labels", {DType::i32, labels.shape})));
  graph::State state(device, variables, 0);
  graph::Arena arena(device);
  graph::Plan plan(g, state, arena, nullptr);
  plan.set("costs", costs);
  plan.set("labels", labels);
  plan.run();
  return plan.get("rows");
}

}  // namespace lockstep::testing
