#pragma once

#include <vector>

#include "lockstep/graph/lowering.hpp"

namespace lockstep::nn {

inline constexpr int kMostColumns = 128;

/// A row-major matrix in a flat operand.
struct TallMatrix {
  Index offset = 0;
  Index rows = 0;
};

/// Makes the `columns` columns of each matrix in `data` orthonormal, as Gram-Schmidt would. A
/// column that adds no direction to those before it becomes zero. Returns [matrix, column] in fp32:
/// 0 for such a column, and 1 for the others.
graph::Operand orthonormalize(graph::Lowering& lower, const graph::Operand& data,
                              const std::vector<TallMatrix>& matrices, Index columns);

}  // namespace lockstep::nn
