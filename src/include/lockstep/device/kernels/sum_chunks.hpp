#pragma once

#include "lockstep/device/kernels/in_flight.hpp"
#include "lockstep/device/kernels/sum_columns.hpp"
#include "lockstep/device/norm.hpp"

/// Two sums for each column of each chunk of a lane's rows. A functor gives their terms:
///
///     using Element = ...;
///     static constexpr int kInFlight;
///     const Element* source() const;
///     template <int W> Constants constants(Index column, Pack<W> first_row) const;
///     template <int W> Others others(Index element) const;  // loads, and nothing else
///     template <int W>
///     Array<Pack<W>, 2> terms(const Constants&, Index element, Pack<W> source, Others) const;
///     Pack<2> finished(Pack<2> sums, int rows, float first_row) const;
namespace lockstep::device {

/// On a GPU, row r of a chunk belongs to strand r % kStrands. Each strand is summed in order, and
/// then the strands are. That defines the bits, whichever threads do it.
inline constexpr int kStrands = 16;

/// Where a chunk lies in its matrix.
struct Chunk {
  /// Among all lanes' chunks.
  unsigned number;
  Index first_row;
  int rows;

  LOCKSTEP_HD static Chunk of(unsigned number, unsigned lane_rows) {
    constexpr auto kRows = static_cast<unsigned>(kChunkRows);
    const unsigned per_lane = (lane_rows + kRows - 1) / kRows;
    const unsigned begin = number % per_lane * kRows;
    return {number, Index{number / per_lane} * lane_rows + begin,
            static_cast<int>(lane_rows - begin < kRows ? lane_rows - begin : kRows)};
  }
};

/// The strands' sums for `Columns` neighbouring columns of a chunk, in shared memory.
template <int Columns>
struct alignas(16) StrandSums {
  Array<Array<Array<float, Columns>, kStrands>, 2> sums;

  /// `source(row)` fetches W values from a row of the chunk, starting at `column`.
  template <int W, class Functor, class Source>
  LOCKSTEP_HD void sum_strand(const Functor& functor, const Chunk& chunk, Index columns,
                              Index column, int place, int strand, const Source& source) {
    struct Operands {
      Fetched<typename Functor::Element, W> own;
      decltype(functor.template others<W>(0)) others;
    };
    if (strand >= chunk.rows) return;
    const auto constants = functor.constants(column, source(0).unpack());
    const auto row = [&](int turn) { return strand + turn * kStrands; };
    const auto element = [&](int turn) { return (chunk.first_row + row(turn)) * columns + column; };
    Array<Pack<W>, 2> total{};
    in_flight<Functor::kInFlight>(
        static_cast<unsigned>(chunk.rows - 1 - strand) / kStrands + 1,
        [&](int turn) {
          return Operands{source(row(turn)), functor.template others<W>(element(turn))};
        },
        [&](int turn, const Operands& from) {
          const auto terms =
              functor.terms(constants, element(turn), from.own.unpack(), from.others);
          total = {{total[0] + terms[0], total[1] + terms[1]}};
        });
    store(&sums[0][strand][place], total[0]);
    store(&sums[1][strand][place], total[1]);
  }

  /// After a barrier.
  template <class Functor>
  LOCKSTEP_HD void finish(const Functor& functor, const Chunk& chunk, Index columns, Index column,
                          int place, float first_row, float* chunks) const {
    Pack<2> total{};
    LOCKSTEP_UNROLL_4
    for (int strand = 0; strand < kStrands && strand < chunk.rows; ++strand) {
      total = {{total[0] + sums[0][strand][place], total[1] + sums[1][strand][place]}};
    }
    total = functor.finished(total, chunk.rows, first_row);
    chunks[2 * columns * chunk.number + column] = total[0];
    chunks[2 * columns * chunk.number + columns + column] = total[1];
  }
};

namespace detail {

template <int W, class Functor>
struct ChunkSumKernel {
  /// The threads across read at least 64 bytes of a row.
  static constexpr int kAcross = W == 1 ? 32 : 8;
  static constexpr int kColumns = kAcross * W;
  static constexpr int kThreads = kAcross * kStrands;
  static constexpr int kPhases = 2;
  using Shared = StrandSums<kColumns>;

  Functor functor;
  unsigned lane_rows;
  Index columns;
  unsigned column_blocks;
  float* chunks;

  LOCKSTEP_HD void operator()(int phase, unsigned block, int thread, Shared& shared) const {
    const Chunk chunk = Chunk::of(block / column_blocks, lane_rows);
    const int place = phase == 0 ? thread % kAcross * W : thread;
    const Index column = Index{block % column_blocks} * kColumns + place;
    if (place >= kColumns || column >= columns) return;
    const auto* top = functor.source() + chunk.first_row * columns + column;
    if (phase == 0) {
      shared.template sum_strand<W>(functor, chunk, columns, column, place, thread / kAcross,
                                    [&](int row) { return fetch<W>(top + row * columns); });
    } else {
      shared.finish(functor, chunk, columns, column, place, to_float(*top), chunks);
    }
  }
};

/// The functor is a copy, so that its fields can stay in registers across the stores.
template <int W, class Functor>
void sum_chunk_on_cpu(const Functor functor, const Chunk& chunk, Index columns, float* sums) {
  const auto* source = functor.source();
  const Index top = chunk.first_row * columns;
  std::fill_n(sums, 2 * columns, 0.0F);
  for (Index row = top; row < top + chunk.rows * columns; row += columns) {
    for (Index c = 0; c < columns; c += W) {
      const auto terms =
          functor.terms(functor.constants(c, load<W>(source + top + c)), row + c,
                        load<W>(source + row + c), functor.template others<W>(row + c));
      add_terms<W>(terms, sums + c, columns, std::make_index_sequence<2>());
    }
  }
  for (Index c = 0; c < columns; ++c) {
    const Pack<2> total =
        functor.finished({{sums[c], sums[columns + c]}}, chunk.rows, to_float(source[top + c]));
    sums[c] = total[0];
    sums[columns + c] = total[1];
  }
}

template <int W, class Functor>
void sum_chunk_packs(const Queue& queue, const ColumnExtent& extent, const Functor& functor,
                     float* chunks) {
  const Index count = extent.groups * ceil_div(extent.rows, kChunkRows);
  const auto lane_rows = static_cast<unsigned>(extent.rows);
  const Index columns = extent.columns;
  if (queue.kind == Queue::Kind::cuda) {
    using Kernel = ChunkSumKernel<W, Functor>;
    const auto across = static_cast<unsigned>(ceil_div(columns, Kernel::kColumns));
    launch_blocks(queue, count * across, Kernel{functor, lane_rows, columns, across, chunks});
  } else if (queue.kind == Queue::Kind::cpu) {
#pragma omp parallel for num_threads(queue.threads) if (count * kChunkRows * columns > \
                                                            kParallelWork)
    for (Index i = 0; i < count; ++i) {
      sum_chunk_on_cpu<W>(functor, Chunk::of(static_cast<unsigned>(i), lane_rows), columns,
                          chunks + 2 * i * columns);
    }
  }
}

}  // namespace detail

/// Writes [lane, chunk, 2, column].
template <class Functor>
void sum_chunks(const Queue& queue, const ColumnExtent& extent, const Functor& functor,
                float* chunks) {
  if (extent.columns % kWide == 0) {
    detail::sum_chunk_packs<kWide>(queue, extent, functor, chunks);
  } else {
    detail::sum_chunk_packs<1>(queue, extent, functor, chunks);
  }
}

}  // namespace lockstep::device
