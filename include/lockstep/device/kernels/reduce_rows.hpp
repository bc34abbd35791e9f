#pragma once

#include "lockstep/device/kernels/blocks.hpp"

namespace lockstep::device {
namespace detail {

template <class Functor>
struct RowKernel {
  static constexpr int kThreads = 128;
  static constexpr int kMergers = 8;
  static constexpr int kPhases = 3;
  using Shared = Array<typename Functor::Total, kThreads>;

  Functor functor;
  Index columns;

  LOCKSTEP_HD void operator()(int phase, unsigned row, int thread, Shared& shared) const {
    auto total = Functor::nothing();
    if (phase == 0) {
      LOCKSTEP_UNROLL_4
      for (Index column = thread; column < columns; column += kThreads) {
        total = Functor::merge(total, functor.term(row, column));
      }
      shared[thread] = total;
    } else if (phase == 1 && thread < kMergers) {
      for (int i = thread; i < kThreads; i += kMergers) total = Functor::merge(total, shared[i]);
      shared[thread] = total;
    } else if (phase == 2 && thread == 0) {
      for (int i = 0; i < kMergers; ++i) total = Functor::merge(total, shared[i]);
      functor.finish(row, total);
    }
  }
};

}  // namespace detail

/// Reduces each row of a matrix, in an order fixed by the number of columns alone:
///
///     using Total = ...;
///     LOCKSTEP_HD static Total nothing();
///     LOCKSTEP_HD static Total merge(Total a, Total b);
///     LOCKSTEP_HD Total term(Index row, Index column) const;
///     LOCKSTEP_HD void finish(Index row, Total total) const;
template <class Functor>
void reduce_rows(const Queue& queue, Index rows, Index columns, const Functor& functor) {
  if (queue.kind == Queue::Kind::trace) return;
  if (queue.kind == Queue::Kind::cuda) {
    return launch_blocks(queue, rows, detail::RowKernel<Functor>{functor, columns});
  }
#pragma omp parallel for num_threads(queue.threads) if (rows * columns > kParallelWork)
  for (Index row = 0; row < rows; ++row) {
    auto total = Functor::nothing();
    for (Index column = 0; column < columns; ++column) {
      total = Functor::merge(total, functor.term(row, column));
    }
    functor.finish(row, total);
  }
}

/// A base for reduce_rows functors that add floats.
struct RowSum {
  using Total = float;
  LOCKSTEP_HD static float nothing() { return 0; }
  LOCKSTEP_HD static float merge(float a, float b) { return a + b; }
};

}  // namespace lockstep::device
