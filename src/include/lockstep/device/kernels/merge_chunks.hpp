#pragma once

#include "lockstep/device/kernels/in_flight.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/sum_columns.hpp"

namespace lockstep::device {
namespace detail {

/// Chunk i belongs to share i % kChunkShares. Each share is summed in order, and then the
/// shares are.
inline constexpr int kChunkShares = 8;

template <int InFlight, class Merger>
LOCKSTEP_HD Pack<2> sum_share(const Merger& merger, Index chunks, Index lane, Index column,
                              int share) {
  const Pack<2> first = merger.chunk(lane, 0, column);
  Pack<2> sums{};
  in_flight<InFlight>(
      static_cast<unsigned>(chunks - 1 - share) / kChunkShares + 1,
      [&](int turn) { return merger.chunk(lane, share + turn * kChunkShares, column); },
      [&](int turn, const Pack<2>& chunk) {
        sums = sums + merger.terms(share + turn * kChunkShares, chunk, first);
      });
  return sums;
}

/// A block takes one sector's worth of columns in up to kLanes lanes.
template <class Merger, class Then>
struct ChunkMergeKernel {
  static constexpr int kColumns = 8;
  static constexpr int kLanes = 8;
  static constexpr int kThreads = kChunkShares * kLanes * kColumns;
  static constexpr int kPhases = 3;
  using Shared = Array<Array<float, kThreads>, 2>;

  Merger merger;
  Then then;
  /// Its rows are chunks.
  ColumnExtent extent;
  unsigned column_blocks;

  LOCKSTEP_HD void operator()(int phase, unsigned block, int thread, Shared& shared) const {
    const int share = thread / (kLanes * kColumns);
    const Index lane = Index{block / column_blocks} * kLanes + thread / kColumns % kLanes;
    const Index column = Index{block % column_blocks} * kColumns + thread % kColumns;
    if (share >= extent.rows || lane >= extent.groups || column >= extent.columns) return;
    Pack<2> sums{};
    if (phase == 0) {
      sums = sum_share<8>(merger, extent.rows, lane, column, share);
      shared[0][thread] = sums[0];
      shared[1][thread] = sums[1];
    } else if (phase == 1 && share == 0) {
      for (int i = 0; i < kChunkShares && i < extent.rows; ++i) {
        const int other = thread + i * kLanes * kColumns;
        sums = sums + Pack<2>{{shared[0][other], shared[1][other]}};
      }
      merger.finish(lane, column, sums);
    } else if (phase == 2 && thread < kColumns && extent.groups <= kLanes) {
      then(column);
    }
  }
};

template <class Merger, class Then>
void merge_column_on_cpu(const ColumnExtent& extent, const Merger& merger, const Then& then,
                         Index column) {
  for (Index lane = 0; lane < extent.groups; ++lane) {
    Pack<2> sums{};
    for (int share = 0; share < kChunkShares && share < extent.rows; ++share) {
      sums = sums + sum_share<1>(merger, extent.rows, lane, column, share);
    }
    merger.finish(lane, column, sums);
  }
  then(column);
}

}  // namespace detail

/// For merge_chunks, where nothing follows.
struct NothingMore {
  LOCKSTEP_HD void operator()(Index /*column*/) const {}
};

/// Adds up what sum_chunks wrote, for each lane and column, in an order fixed by the number of
/// chunks, which are the rows of `extent`. It calls `then(column)` once a column's lanes are all
/// finished, which for a few lanes takes no further kernel.
///
///     Pack<2> chunk(Index lane, Index chunk, Index column) const;  // loads, and nothing else
///     Pack<2> terms(Index chunk, Pack<2> own, Pack<2> first_of_lane) const;
///     void finish(Index lane, Index column, Pack<2> sums) const;
template <class Merger, class Then>
void merge_chunks(const Queue& queue, const ColumnExtent& extent, const Merger& merger,
                  const Then& then) {
  if (queue.kind == Queue::Kind::cuda) {
    using Kernel = detail::ChunkMergeKernel<Merger, Then>;
    const auto across = static_cast<unsigned>(ceil_div(extent.columns, Kernel::kColumns));
    launch_blocks(queue, across * ceil_div(extent.groups, Kernel::kLanes),
                  Kernel{merger, then, extent, across});
    if constexpr (!std::is_same_v<Then, NothingMore>) {
      if (extent.groups > Kernel::kLanes) for_each(queue, extent.columns, then);
    }
  } else if (queue.kind == Queue::Kind::cpu) {
    // nvcc does not see its use in the pragma.
    [[maybe_unused]] const bool large =
        extent.groups * extent.rows * extent.columns > kParallelWork;
#pragma omp parallel for num_threads(queue.threads) if (large)
    for (Index column = 0; column < extent.columns; ++column) {
      detail::merge_column_on_cpu(extent, merger, then, column);
    }
  }
}

}  // namespace lockstep::device
