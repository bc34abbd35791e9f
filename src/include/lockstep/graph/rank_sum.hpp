#pragma once

#include "lockstep/graph/lowering.hpp"

namespace lockstep::graph {

/// What the size of a sum_over_ranks must be a multiple of.
inline Index rank_sum_granule(const comm::Lanes& lanes) {
  return lanes.ranks() * kVariableBlock;
}

/// Replaces the flat fp32 `data` by its sum over all ranks, the same on each. Terms and sum cross
/// the link as `wire`, and are added in fp32 in the order of the ranks: the bits repeat from run to
/// run, but depend on the rank count. On one rank it does nothing.
void sum_over_ranks(Lowering& lower, const Operand& data, DType wire);

}  // namespace lockstep::graph
