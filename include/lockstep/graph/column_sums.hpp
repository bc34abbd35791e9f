#pragma once

#include "lockstep/device/kernels/sum_columns.hpp"
#include "lockstep/graph/lowering.hpp"

namespace lockstep::graph {

/// A sample value as one matrix for each of this rank's lanes, its last dimension across.
inline device::ColumnExtent lane_extent(const Lowering& lower, const Operand& x) {
  return {lower.local_lanes(), x.rows() / lower.local_lanes(), x.columns()};
}

/// device::sum_columns, with its scratch from the arena.
template <class Functor>
void sum_columns(Binder& on, const device::ColumnExtent& extent, const Functor& functor) {
  device::sum_columns(on.queue(), extent, functor,
                      on.scratch(device::sum_columns_scratch_bytes(extent, Functor::kSums)));
}

/// The functor for plain sums of `x`, times `factor`, into [group, column].
template <class T>
struct ScaledColumnSums {
  static constexpr int kSums = 1;
  const T* x;
  Index columns;
  float factor;
  float* sums;

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 1> terms(Index /*group*/, Index row, Index c) const {
    return {{device::load<W>(x + row * columns + c)}};
  }
  LOCKSTEP_HD void finish(Index group, Index c, const device::Pack<1>& sum) const {
    sums[group * columns + c] = sum[0] * factor;
  }
};

}  // namespace lockstep::graph
