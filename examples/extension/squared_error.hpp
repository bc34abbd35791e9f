#pragma once

#include <lockstep/graph/graph.hpp>

/// (x - 1)² at each sample's label and x² elsewhere, from fp32 [N, C] and int32 [N].
lockstep::graph::Value squared_error(lockstep::graph::Graph& graph, lockstep::graph::Value x,
                                     lockstep::graph::Value labels);
