#pragma once

#include "lockstep/graph/onnx.hpp"

namespace lockstep::graph {

/// Moves each bias and batch norm into the convolution or linear layer before it, if nothing else
/// reads that layer. Drops the nodes and constants that `outputs` do not need.
void fold(OnnxProgram& program, const std::vector<std::string>& outputs);

}  // namespace lockstep::graph
