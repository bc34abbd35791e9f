#pragma once

#include "lockstep/graph/lowering.hpp"

// Passes that reorder launches as far as their data allows, so they change no bit. They decide by
// what depends on which collective, which is the same on every rank. Nothing else may count: the
// other launches differ with a rank's lanes, and with what it recomputes.

namespace lockstep::graph {

/// Makes one collective of the all-gathers of statistics that do not depend on each other, such as
/// those of a block's first norm and of its shortcut's. Their cost is all latency.
void merge_gathers(Lowering& lower);

/// NCCL starts collectives in one order, so a gradient bucket that waits for its input holds up the
/// next batch norm. This spaces the buckets' collectives evenly among the statistics still to come.
void spread_buckets(Lowering& lower);

}  // namespace lockstep::graph
