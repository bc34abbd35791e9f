#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "lockstep/device/kernels/blocks.hpp"

namespace lockstep::device {

/// `groups` matrices, such as lanes or samples, each summed down its rows.
struct ColumnExtent {
  Index groups = 1;
  Index rows = 1;
  Index columns = 1;
};

namespace detail {

inline constexpr Index kCpuTileRows = 128;
inline constexpr int kColumnThreads = 256;

/// How blocks cover one matrix. It ignores the number of groups: that is what keeps a lane's sums
/// the same whatever else is on its rank.
struct ColumnTiling {
  /// A block's threads are `across` packs wide and `down` rows high.
  int across;
  int down;
  unsigned column_blocks;
  unsigned tiles;
  Index tile_rows;

  static ColumnTiling of(const ColumnExtent& extent, int width, Index most_blocks = 128) {
    const Index packs = extent.columns / width;
    const Index across = std::min<Index>(32, std::bit_ceil(static_cast<std::uint64_t>(packs)));
    const Index down = kColumnThreads / across;
    const Index column_blocks = ceil_div(packs, across);
    const Index tiles =
        std::clamp<Index>(most_blocks / column_blocks, 1, ceil_div(extent.rows, 4 * down));
    return {static_cast<int>(across), static_cast<int>(down), static_cast<unsigned>(column_blocks),
            static_cast<unsigned>(tiles), ceil_div(extent.rows, tiles)};
  }
};

template <int W, class Functor>
struct ColumnSumKernel {
  static constexpr int kSums = Functor::kSums;
  static constexpr int kThreads = kColumnThreads;
  static constexpr int kPhases = 2;
  using Shared = Array<Array<Pack<W>, kThreads>, kSums>;

  Functor functor;
  ColumnExtent extent;
  ColumnTiling tiling;
  /// [group, tile, sum, column], when there are several tiles.
  float* partials;

  LOCKSTEP_HD void operator()(int phase, unsigned block, int thread, Shared& shared) const {
    const Index first_column = Index{block % tiling.column_blocks} * tiling.across * W;
    const unsigned tile = block / tiling.column_blocks;
    if (phase == 0) {
      sum_rows(tile, first_column, thread, shared);
    } else if (thread < tiling.across * W && first_column + thread < extent.columns) {
      sum_threads(tile, first_column + thread, thread, shared);
    }
  }

  LOCKSTEP_HD void sum_rows(unsigned tile, Index first_column, int thread, Shared& shared) const {
    const Index group = tile / tiling.tiles;
    const Index column = first_column + (thread % tiling.across) * W;
    if (column >= extent.columns) return;
    const Index begin = (tile % tiling.tiles) * tiling.tile_rows;
    const Index limit = begin + tiling.tile_rows;
    const Index end = limit < extent.rows ? limit : extent.rows;
    Array<Pack<W>, kSums> sums{};
    LOCKSTEP_UNROLL_4
    for (Index row = begin + thread / tiling.across; row < end; row += tiling.down) {
      const auto terms = functor.template terms<W>(group, group * extent.rows + row, column);
      LOCKSTEP_UNROLL
      for (int k = 0; k < kSums; ++k) sums[k] = sums[k] + terms[k];
    }
    LOCKSTEP_UNROLL
    for (int k = 0; k < kSums; ++k) shared[k][thread] = sums[k];
  }

  LOCKSTEP_HD void sum_threads(unsigned tile, Index column, int thread, Shared& shared) const {
    Pack<kSums> sums{};
    for (int row = 0; row < tiling.down; ++row) {
      LOCKSTEP_UNROLL
      for (int k = 0; k < kSums; ++k) {
        sums[k] += shared[k][row * tiling.across + thread / W][thread % W];
      }
    }
    if (tiling.tiles == 1) return functor.finish(tile, column, sums);
    LOCKSTEP_UNROLL
    for (int k = 0; k < kSums; ++k) {
      partials[(Index{tile} * kSums + k) * extent.columns + column] = sums[k];
    }
  }
};

/// The second pass, whose rows are the first pass's tiles.
template <class Functor>
struct TileSums {
  static constexpr int kSums = Functor::kSums;
  Functor functor;
  const float* partials;
  Index columns;

  template <int W>
  LOCKSTEP_HD Array<Pack<W>, kSums> terms(Index /*group*/, Index tile, Index column) const {
    Array<Pack<W>, kSums> sums;
    LOCKSTEP_UNROLL
    for (int k = 0; k < kSums; ++k) {
      sums[k] = load<W>(partials + (tile * kSums + k) * columns + column);
    }
    return sums;
  }
  LOCKSTEP_HD void finish(Index group, Index column, const Pack<kSums>& sums) const {
    functor.finish(group, column, sums);
  }
};

template <int W, class Functor>
void sum_columns_gpu(const Queue& queue, const ColumnExtent& extent, const Functor& functor,
                     float* partials) {  // NOLINT(readability-non-const-parameter): it is written.
  const auto tiling = ColumnTiling::of(extent, W);
  launch_blocks(queue, extent.groups * tiling.tiles * tiling.column_blocks,
                ColumnSumKernel<W, Functor>{functor, extent, tiling, partials});
  if (tiling.tiles == 1) return;
  const ColumnExtent rest{extent.groups, tiling.tiles, extent.columns};
  const auto whole = ColumnTiling::of(rest, 1, 1);
  launch_blocks(queue, rest.groups * whole.column_blocks,
                ColumnSumKernel<1, TileSums<Functor>>{
                    {functor, partials, extent.columns}, rest, whole, nullptr});
}

/// Unrolled, so that the terms stay in registers.
template <int W, class Terms, std::size_t... K>
[[gnu::always_inline]] inline void add_terms(const Terms& terms, float* sums, Index columns,
                                             std::index_sequence<K...> /*each*/) {
  (store(sums + K * columns, load<W>(sums + K * columns) + terms[K]), ...);
}

template <int W, class Functor>
void sum_tile(const Functor functor, Index group, Range rows, Index columns, float* sums) {
  std::fill_n(sums, Functor::kSums * columns, 0.0F);
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = 0; column < columns; column += W) {
      const auto terms = functor.template terms<W>(group, row, column);
      add_terms<W>(terms, sums + column, columns, std::make_index_sequence<Functor::kSums>());
    }
  }
}

template <int W, class Functor>
void sum_columns_cpu(const Queue& queue, const ColumnExtent& extent, const Functor& functor,
                     float* partials) {
  constexpr int kSums = Functor::kSums;
  const Index tiles = ceil_div(extent.rows, kCpuTileRows);
  const Index columns = extent.columns;
  // nvcc does not see its use in the pragma.
  [[maybe_unused]] const bool large = extent.groups * extent.rows * columns > kParallelWork;
#pragma omp parallel num_threads(queue.threads) if (large)
  {
#pragma omp for
    for (Index tile = 0; tile < extent.groups * tiles; ++tile) {
      const Index group = tile / tiles;
      const Index begin = group * extent.rows + tile % tiles * kCpuTileRows;
      const Range rows{begin, std::min(begin + kCpuTileRows, (group + 1) * extent.rows)};
      sum_tile<W>(functor, group, rows, columns, partials + tile * kSums * columns);
    }
#pragma omp for
    for (Index i = 0; i < extent.groups * columns; ++i) {
      const Index group = i / columns;
      Pack<kSums> sums;
      for (int k = 0; k < kSums; ++k) {
        const float* first = partials + (group * tiles * kSums + k) * columns + i % columns;
        double sum = 0;
        for (Index tile = 0; tile < tiles; ++tile) sum += first[tile * kSums * columns];
        sums[k] = static_cast<float>(sum);
      }
      functor.finish(group, i % columns, sums);
    }
  }
}

template <int W, class Functor>
void sum_column_packs(const Queue& queue, const ColumnExtent& extent, const Functor& functor,
                      float* partials) {
  if (queue.kind == Queue::Kind::cpu) {
    sum_columns_cpu<W>(queue, extent, functor, partials);
  } else if (queue.kind == Queue::Kind::cuda) {
    sum_columns_gpu<W>(queue, extent, functor, partials);
  }
}

}  // namespace detail

inline std::size_t sum_columns_scratch_bytes(const ColumnExtent& extent, int sums) {
  const int width = extent.columns % kWide == 0 ? kWide : 1;
  const Index tiles = std::max<Index>(ceil_div(extent.rows, detail::kCpuTileRows),
                                      detail::ColumnTiling::of(extent, width).tiles);
  return extent.groups * tiles * sums * extent.columns * sizeof(float);
}

/// Forms kSums sums for each group and column, in an order fixed by a group's shape alone:
///
///     static constexpr int kSums;
///     template <int W>
///     LOCKSTEP_HD Array<Pack<W>, kSums> terms(Index group, Index row, Index column) const;
///     LOCKSTEP_HD void finish(Index group, Index column, const Pack<kSums>& sums) const;
///
/// `row` counts from the first group's first row. `terms` is called once for each element.
template <class Functor>
void sum_columns(const Queue& queue, const ColumnExtent& extent, const Functor& functor,
                 void* scratch) {
  if (extent.columns % kWide == 0) {
    detail::sum_column_packs<kWide>(queue, extent, functor, static_cast<float*>(scratch));
  } else {
    detail::sum_column_packs<1>(queue, extent, functor, static_cast<float*>(scratch));
  }
}

}  // namespace lockstep::device
