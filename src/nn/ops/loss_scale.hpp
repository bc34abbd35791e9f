#pragma once

#include "lockstep/graph/lowering.hpp"

/// fp16 gradients underflow unless the loss is scaled up first. The scale is a power of two, halved
/// after an overflow and doubled after a long run without one.
namespace lockstep::nn {

graph::Value loss_scale(graph::Graph& graph);

/// 1 if any element is infinite or NaN, else 0. Of a replicated value, so all ranks agree.
graph::Value any_overflow(graph::Graph& graph, graph::Value gradients);
/// Sets `flag` as `any_overflow` would, from within another op.
void flag_overflow(graph::Lowering& lower, const graph::Operand& gradients,
                   const graph::Operand& flag);

void adapt_loss_scale(graph::Graph& graph, graph::Value overflow);

}  // namespace lockstep::nn
