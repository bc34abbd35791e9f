#pragma once

#include "lockstep/device/kernels/reduce_rows.hpp"

namespace lockstep::device {
namespace detail {

struct StoredRowSum : RowSum {
  const float* values;
  Index columns;
  float* sums;

  LOCKSTEP_HD float term(Index row, Index column) const { return values[row * columns + column]; }
  LOCKSTEP_HD void finish(Index row, float total) const { sums[row] = total; }
};

}  // namespace detail

/// reduce_rows, for the plain sums of a matrix in memory.
inline void sum_rows(const Queue& queue, Index rows, Index columns, const float* values,
                     float* sums) {
  reduce_rows(queue, rows, columns, detail::StoredRowSum{{}, values, columns, sums});
}

}  // namespace lockstep::device
