#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "lockstep/device/kernels/blocks.hpp"

namespace lockstep::device {

/// One row of a matrix, as the threads that share it see it. Its functions take a callback for W
/// neighbouring columns. On a GPU, all threads of a warp must reach each reduction together.
template <int W>
class Row {
 public:
  LOCKSTEP_HD Row(Index columns, int thread, int threads)
      : columns_(static_cast<int>(columns)), thread_(thread), threads_(threads) {}

  /// True in one thread.
  LOCKSTEP_HD bool leads() const { return thread_ == 0 && columns_ > 0; }

  template <class Visit>
  LOCKSTEP_HD void each(const Visit& visit) const {
    for (int column = thread_ * W; column < columns_; column += threads_ * W) visit(column);
  }

  /// `terms(column)` gives a Pack. All threads get the same result.
  template <class Terms>
  LOCKSTEP_HD float sum(const Terms& terms) const {
    return reduce(0, terms, [](float a, float b) { return a + b; });
  }
  template <class Terms>
  LOCKSTEP_HD float largest(const Terms& terms) const {
    return reduce(-INFINITY, terms, [](float a, float b) { return a > b ? a : b; });
  }

 private:
  template <class Terms, class Merge>
  LOCKSTEP_HD float reduce(float nothing, const Terms& terms, const Merge& merge) const {
    Pack<W> totals = generate<W>([&](int) { return nothing; });
    each([&](int column) {
      const Pack<W> next = terms(column);
      totals = generate<W>([&](int k) { return merge(totals[k], next[k]); });
    });
    float total = totals[0];
    LOCKSTEP_UNROLL
    for (int k = 1; k < W; ++k) total = merge(total, totals[k]);
#ifdef __CUDA_ARCH__
    for (int apart = threads_ / 2; apart > 0; apart /= 2) {
      total = merge(total, __shfl_xor_sync(~0U, total, apart));
    }
#endif
    return total;
  }

  int columns_;
  int thread_;
  int threads_;
};

namespace detail {

template <int W, class Functor>
struct EachRowKernel {
  static constexpr int kThreads = 128;
  static constexpr int kPhases = 1;
  struct Shared {};

  Functor functor;
  Index rows;
  Index columns;
  /// A power of two, within a warp.
  int threads_a_row;

  LOCKSTEP_HD void operator()(int /*phase*/, unsigned block, int thread, Shared& /*none*/) const {
    const Index row = (block * kThreads + thread) / threads_a_row;
    // Threads past the end get an empty row, so that their warp stays together.
    const bool inside = row < rows;
    functor.at(inside ? row : rows - 1,
               Row<W>(inside ? columns : 0, thread % threads_a_row, threads_a_row));
  }
};

template <int W, class Functor>
void each_row_of_packs(const Queue& queue, Index rows, Index columns, const Functor& functor) {
  if (queue.kind == Queue::Kind::trace) return;
  if (queue.kind == Queue::Kind::cuda) {
    using Kernel = EachRowKernel<W, Functor>;
    // About three packs each leave few threads idle.
    const auto threads = static_cast<int>(
        std::bit_floor(static_cast<unsigned>(std::clamp<Index>(columns / W / 2, 1, 32))));
    return launch_blocks(queue, ceil_div(rows * threads, Kernel::kThreads),
                         Kernel{functor, rows, columns, threads});
  }
#pragma omp parallel for num_threads(queue.threads) if (rows * columns > kParallelWork)
  for (Index row = 0; row < rows; ++row) functor.at(row, Row<W>(columns, 0, 1));
}

}  // namespace detail

/// For work that sweeps a row several times, each sweep with the totals of those before. The order
/// of a sum depends on the number of columns alone.
///
///     template <int W> LOCKSTEP_HD void at(Index row, const Row<W>& across) const;
template <class Functor>
void each_row(const Queue& queue, Index rows, Index columns, const Functor& functor) {
  if (columns % kWide == 0) {
    detail::each_row_of_packs<kWide>(queue, rows, columns, functor);
  } else {
    detail::each_row_of_packs<1>(queue, rows, columns, functor);
  }
}

}  // namespace lockstep::device
