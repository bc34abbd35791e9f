#pragma once

#include <algorithm>

#include "device/cuda/kernels/instructions.hpp"

/// One block's tile of a matrix product on tensor cores. A loader says where the operands come
/// from, so this knows nothing of convolutions.
///
/// Each sum is one chain of instructions, 16 terms each, in the order of the depth. No shape of
/// tile and no number of stages can therefore change a bit.
namespace lockstep::device::cuda {

inline constexpr int kCellBytes = sizeof(Cell);
inline constexpr int kTileThreads = 128;
/// The terms of each sum that one stage of the pipeline holds.
inline constexpr int kStepDepth = 32;

constexpr int stages_on(int architecture) {
  return copies_ahead(architecture) ? 3 : 2;
}

/// A matrix of cells in shared memory, at a multiple of 128 bytes. Each row's cells are permuted,
/// so that neither a row nor a column of 8 cells has two in the same banks.
template <int Rows, int Cells>
struct CellMatrix {
  static constexpr int kCells = Cells;
  static constexpr int kRowBytes = Cells * kCellBytes;
  static constexpr int kBytes = Rows * kRowBytes;

  /// In bytes.
  __device__ static unsigned place(int row, int cell) {
    return row * kRowBytes + (cell ^ (Cells == 4 ? row >> 1 & 3 : row & 7)) * kCellBytes;
  }
};

/// Which way an operand's neighbouring elements run in memory.
enum class Along { depth, side };

/// One step of an operand: `Side` rows of the left one, or columns of the right one.
template <int Side, Along Runs>
struct OperandTile : CellMatrix<Runs == Along::depth ? Side : kStepDepth,
                                (Runs == Along::depth ? kStepDepth : Side) / kWide> {
  /// A thread copies this many cells of a step, all from one column of cells.
  static constexpr int kShare = OperandTile::kBytes / kCellBytes / kTileThreads;

  /// Where in the depth and the side the thread's i-th cell begins. Along::side, all of a thread's
  /// cells lie in one aligned run of 8 terms.
  __device__ static int depth(int i) { return Runs == Along::depth ? cell() * kWide : row(i); }
  __device__ static int side(int i) { return Runs == Along::depth ? row(i) : cell() * kWide; }
  /// Written from the first cell's place, which spares the compiler a register for each.
  __device__ static SharedAddress slot(SharedAddress tile, int i) {
    const SharedAddress first = tile + OperandTile::place(row(0), cell());
    if (Runs == Along::depth) return first + 32 * i * OperandTile::kRowBytes;
    return (first ^ i * kCellBytes) + i * OperandTile::kRowBytes;
  }

  /// The cell that this lane names for the 16 x 16 block at `first` in the side. The instruction
  /// wants the left operand's quarters side first, and the right one's depth first.
  __device__ static unsigned origin(int first, bool left) {
    const int lane = static_cast<int>(threadIdx.x % 32);
    const int further = left ? lane / 8 % 2 : lane / 16;
    const int deeper = left ? lane / 16 : lane / 8 % 2;
    return Runs == Along::depth ? OperandTile::place(first + 8 * further + lane % 8, deeper)
                                : OperandTile::place(8 * deeper + lane % 8, first / 8 + further);
  }

  /// The block that lies `further` blocks along the side and `deeper` in the depth from `origin`.
  __device__ static Fragment block(SharedAddress origin, int further, int deeper) {
    const int down = Runs == Along::depth ? further : deeper;
    const int across = Runs == Along::depth ? deeper : further;
    return load_matrices<Runs == Along::side>((origin ^ 2 * across * kCellBytes) +
                                              16 * down * OperandTile::kRowBytes);
  }

 private:
  __device__ static int cell() { return static_cast<int>(threadIdx.x % OperandTile::kCells); }
  __device__ static int row(int i) {
    const int first = static_cast<int>(threadIdx.x / OperandTile::kCells);
    return Runs == Along::depth ? first + 32 * i : first * kShare + i;
  }
};

/// One stage, for both operands.
constexpr int stage_bytes(int height, int width) {
  return (height + width) * kStepDepth / kWide * kCellBytes;
}

template <class T, int Height, int Width, Along LeftRuns, Along RightRuns>
class TileProduct {
 public:
  using Left = OperandTile<Height, LeftRuns>;
  using Right = OperandTile<Width, RightRuns>;
  static constexpr int kStages = stages_on(kArchitecture);
  /// The shared memory that `multiply` uses.
  static constexpr int kPipelineBytes = kStages * stage_bytes(Height, Width);

  /// Sets the sums to a product of `depth` terms, of which only the first `rows` and `columns`
  /// matter. All threads call it, and afterwards the shared memory is theirs again. The loader has:
  ///
  ///     // Starts the thread's copies of the step from term k on, with zeros past any edge.
  ///     void copy(int k, int stage, SharedAddress left, SharedAddress right) const;
  ///     // May change the thread's own cells of that step, which have arrived.
  ///     void arrived(int k, int stage, SharedAddress left) const;
  template <class Loader>
  __device__ __forceinline__ void multiply(SharedAddress shared, int depth, int rows, int columns,
                                           const Loader& loader) {
    constexpr int kAhead = (kStages - 1) * kStepDepth;
    const bool wanted = first_row() < rows && first_column() < columns;
    const unsigned left_origin = Left::origin(first_row(), true);
    const unsigned right_origin = Left::kBytes + Right::origin(first_column(), false);
    sums_ = {};
    // The stage that is filled is the one that the step before has just used.
    int filled = 0;
    LOCKSTEP_ROLLED
    for (int k = -kAhead; k < depth; k += kStepDepth) {
      const int used = filled == kStages - 1 ? 0 : filled + 1;
      const SharedAddress current = shared + used * stage_bytes(Height, Width);
      if (k >= 0) {
        await_copies<kStages - 2>();
        loader.arrived(k, used, current);
        __syncthreads();
      }
      if (k + kAhead < depth) {
        const SharedAddress next = shared + filled * stage_bytes(Height, Width);
        loader.copy(k + kAhead, filled, next, next + Left::kBytes);
      }
      end_group_of_copies();
      if (k >= 0 && wanted) step(current + left_origin, current + right_origin);
      filled = used;
    }
    __syncthreads();
  }

  /// Calls `visit(row, column, float&, float&)` for each two neighbouring sums of this thread.
  template <class Visitor>
  __device__ __forceinline__ void for_each_pair(const Visitor& visit) {
    const int lane = static_cast<int>(threadIdx.x % 32);
    LOCKSTEP_UNROLL
    for (int i = 0; i < 2 * kBlocksDown; ++i) {
      LOCKSTEP_UNROLL
      for (int j = 0; j < 2 * kBlocksAcross; ++j) {
        auto& four = sums_[i / 2][j];
        visit(first_row() + lane / 4 + 8 * i, first_column() + lane % 4 * 2 + 8 * j,
              four[i % 2 * 2], four[i % 2 * 2 + 1]);
      }
    }
  }

 private:
  /// The four warps' parts are as square as they can be, which spares shared memory's bandwidth.
  static constexpr int kWarpsDown = Width == 32 ? 4 : std::min(Height / 32, 2);
  static constexpr int kBlocksDown = Height / kWarpsDown / 16;
  static constexpr int kBlocksAcross = Width * kWarpsDown / 4 / 16;

  __device__ static int warp() { return static_cast<int>(threadIdx.x / 32 % 4); }
  __device__ static int first_row() { return warp() % kWarpsDown * 16 * kBlocksDown; }
  __device__ static int first_column() { return warp() / kWarpsDown * 16 * kBlocksAcross; }

  __device__ __forceinline__ void step(SharedAddress left_origin, SharedAddress right_origin) {
    LOCKSTEP_UNROLL
    for (int deeper = 0; deeper < kStepDepth / 16; ++deeper) {
      Array<Fragment, kBlocksDown> left;
      LOCKSTEP_UNROLL
      for (int i = 0; i < kBlocksDown; ++i) left[i] = Left::block(left_origin, i, deeper);
      LOCKSTEP_UNROLL
      for (int j = 0; j < kBlocksAcross; ++j) {
        const Fragment right = Right::block(right_origin, j, deeper);
        LOCKSTEP_UNROLL
        for (int i = 0; i < kBlocksDown; ++i) {
          multiply_add<T>(sums_[i][2 * j], left[i], right[0], right[1]);
          multiply_add<T>(sums_[i][2 * j + 1], left[i], right[2], right[3]);
        }
      }
    }
  }

  Array<Array<Array<float, 4>, 2 * kBlocksAcross>, kBlocksDown> sums_;
};

}  // namespace lockstep::device::cuda
