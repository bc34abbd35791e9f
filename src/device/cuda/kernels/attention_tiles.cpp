// Attention on tensor cores. A warp owns 16 tokens of one head and keeps them in registers, while
// its block passes the head's tokens through shared memory. Scores exist only in registers.

#include <cmath>
#include <numbers>

#include "lockstep/device/kernels/launch.hpp"
#include "lockstep/device/kernels/math.hpp"

#include "device/cuda/kernels/attention.hpp"
#include "device/cuda/kernels/implicit.hpp"
#include "device/cuda/kernels/tile_product.hpp"

namespace lockstep::device::cuda {
namespace {

constexpr int kWarpTokens = 16;
static_assert(kAttentionRows == kWarpTokens * kTileThreads / 32);
/// The swept tokens whose scores a warp holds at once.
constexpr int kChunkTokens = 32;

/// The sums of a warp's 16 tokens with 8 x `Blocks` columns. A thread has two neighbours in each
/// block, in each of two rows that are 8 apart.
template <int Blocks>
using WarpSums = Array<Array<float, 4>, Blocks>;
using ChunkScores = WarpSums<kChunkTokens / 8>;

__device__ __forceinline__ int lane_of_warp() {
  return static_cast<int>(threadIdx.x % 32);
}

/// Calls `visit(half, column, float&)` for the sums of this thread.
template <int Blocks, class Visitor>
__device__ __forceinline__ void for_each_sum(WarpSums<Blocks>& sums, const Visitor& visit) {
  LOCKSTEP_UNROLL
  for (int i = 0; i < 4 * Blocks; ++i) visit(i / 2 % 2, i / 4 * 8 + i % 2, sums[i / 4][i % 4]);
}

/// The four threads that share a row all get its total.
template <class Merge>
__device__ __forceinline__ float across_row(float value, const Merge& merge) {
  value = merge(value, __shfl_xor_sync(~0U, value, 1));
  return merge(value, __shfl_xor_sync(~0U, value, 2));
}

__device__ __forceinline__ float sum_across_row(float value) {
  return across_row(value, [](float a, float b) { return a + b; });
}

/// One instruction, which every GPU of a model rounds alike.
__device__ __forceinline__ float two_to_the(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

template <class T, int Size>
class HeadTile {
 public:
  using Tile = CellMatrix<kAttentionRows, Size / kWide>;
  /// Two stages of two matrices.
  static constexpr int kSharedBytes = 4 * Tile::kBytes;

  __device__ __forceinline__ HeadTile(const AttentionArguments& in, SharedAddress shared)
      : in_(in),
        shared_(shared),
        head_(blockIdx.x / (in.padded_tokens / kAttentionRows)),
        first_(static_cast<int>(blockIdx.x % (in.padded_tokens / kAttentionRows) * kAttentionRows +
                                threadIdx.x / 32 * kWarpTokens)),
        exponent_(in.scale * std::numbers::log2e_v<float>) {}

  __device__ __forceinline__ void forward() const {
    const Owned queries = owned(qkv(0));
    Sums mixed{};
    Array<float, 2> largest{{-INFINITY, -INFINITY}};
    Array<float, 2> sums{};
    sweep(qkv(1), qkv(2), [&](int first, SharedAddress keys, SharedAddress values) {
      ChunkScores scores = scores_of(queries, keys);
      hide_padding(scores, first);
      Array<float, 2> top = largest;
      for_each_sum(scores, [&](int half, int, float& s) { top[half] = fmaxf(top[half], s); });
      Array<float, 2> shrink;
      LOCKSTEP_UNROLL
      for (int half = 0; half < 2; ++half) {
        top[half] = across_row(top[half], [](float a, float b) { return fmaxf(a, b); });
        shrink[half] = two_to_the((largest[half] - top[half]) * exponent_);
        sums[half] *= shrink[half];
      }
      largest = top;
      for_each_sum(scores, [&](int half, int, float& score) {
        score = two_to_the(fmaf(score, exponent_, -top[half] * exponent_));
        sums[half] += score;
      });
      for_each_sum(mixed, [&](int half, int, float& sum) { sum *= shrink[half]; });
      add_mixed(mixed, scores, values);
    });
    LOCKSTEP_UNROLL
    for (int half = 0; half < 2; ++half) {
      sums[half] = sum_across_row(sums[half]);
      if (token(half) < in_.tokens && lane_of_warp() % 4 == 0) {
        log_sum(half) = fmaf(largest[half], in_.scale, device::log(sums[half]));
      }
    }
    write(in_.result, 1, 0, mixed, {{1 / sums[0], 1 / sums[1]}});
  }

  __device__ __forceinline__ void query_gradient() const {
    const Owned queries = owned(qkv(0));
    const Owned dy = owned(columns(in_.result_gradient, 1, 0));
    const Array<QueryNote, 2> notes = take_notes(dy);
    Sums dqueries{};
    sweep(qkv(1), qkv(2), [&](int first, SharedAddress keys, SharedAddress values) {
      ChunkScores scores = scores_of(queries, keys);
      hide_padding(scores, first);
      const ChunkScores dshares = scores_of(dy, values);
      for_each_sum(scores, [&](int half, int column, float& score) {
        score = share_of(score, notes[half]) *
                (dshares[column / 8][2 * half + column % 2] - notes[half].mean);
      });
      add_mixed(dqueries, scores, keys);
    });
    write(in_.qkv_gradient, 3, 0, dqueries, {{in_.scale, in_.scale}});
  }

  __device__ __forceinline__ void key_gradients() const {
    const Owned keys = owned(qkv(1));
    const Owned values = owned(qkv(2));
    const QueryNote* notes = in_.notes + Index{head_} * in_.padded_tokens + lane_of_warp() % 4 * 2;
    Sums dkeys{};
    Sums dvalues{};
    sweep(qkv(0), columns(in_.result_gradient, 1, 0),
          [&](int first, SharedAddress queries, SharedAddress dy) {
            ChunkScores shares = scores_of(keys, queries);
            ChunkScores dscores = scores_of(values, dy);
            for_each_sum(shares, [&](int half, int column, float& share) {
              const QueryNote note = notes[first + column];
              share = share_of(share, note);
              float& gradient = dscores[column / 8][2 * half + column % 2];
              gradient = share * (gradient - note.mean);
            });
            add_mixed(dvalues, shares, dy);
            add_mixed(dkeys, dscores, queries);
          });
    write(in_.qkv_gradient, 3, 1, dkeys, {{in_.scale, in_.scale}});
    write(in_.qkv_gradient, 3, 2, dvalues, {{1, 1}});
  }

 private:
  using Owned = Array<Fragment, Size / 16>;
  using Sums = WarpSums<Size / 8>;

  /// The head's channels in a tensor.
  struct Columns {
    const T* first;
    int pitch;

    __device__ const T* at(int token, int channel) const {
      return first + (Index{token} * pitch + channel);
    }
  };

  __device__ Columns columns(const void* tensor, int parts, int part) const {
    return {static_cast<const T*>(tensor) + in_.start(head_, parts) + part * in_.channels,
            parts * in_.channels};
  }
  __device__ Columns qkv(int part) const { return columns(in_.qkv, 3, part); }
  __device__ int token(int half) const { return first_ + lane_of_warp() / 4 + 8 * half; }
  __device__ float& log_sum(int half) const {
    return in_.log_sums[Index{head_} * in_.tokens + token(half)];
  }
  __device__ float share_of(float score, const QueryNote& note) const {
    return two_to_the(fmaf(score, exponent_, -note.log_sum));
  }

  __device__ __forceinline__ Owned owned(const Columns& from) const {
    Owned rows;
    LOCKSTEP_UNROLL
    for (int i = 0; i < Size / 4; ++i) {
      const T* pair = from.at(token(i % 2), i / 2 * 8 + lane_of_warp() % 4 * 2);
      rows[i / 4][i % 4] =
          token(i % 2) < in_.tokens ? *reinterpret_cast<const std::uint32_t*>(pair) : 0;
    }
    return rows;
  }

  __device__ __forceinline__ void write(void* tensor, int parts, int part, const Sums& sums,
                                        const Array<float, 2>& factors) const {
    const Columns to = columns(tensor, parts, part);
    LOCKSTEP_UNROLL
    for (int i = 0; i < Size / 4; ++i) {
      const int half = i % 2;
      if (token(half) >= in_.tokens) continue;
      T* pair = const_cast<T*>(to.at(token(half), i / 2 * 8 + lane_of_warp() % 4 * 2));
      *reinterpret_cast<std::uint32_t*>(pair) = pair_of<T>(
          sums[i / 2][2 * half] * factors[half], sums[i / 2][2 * half + 1] * factors[half]);
    }
  }

  /// Also leaves them for the pass over keys. Padding gets notes that make its shares zero.
  __device__ __forceinline__ Array<QueryNote, 2> take_notes(const Owned& dy) const {
    const Owned y = owned(columns(in_.result, 1, 0));
    Array<QueryNote, 2> notes{};
    LOCKSTEP_UNROLL
    for (int i = 0; i < Size / 2; ++i) {
      float& mean = notes[i / 2 % 2].mean;
      mean = fmaf(half_of<T>(dy[i / 8][i / 2 % 4], i % 2 != 0),
                  half_of<T>(y[i / 8][i / 2 % 4], i % 2 != 0), mean);
    }
    LOCKSTEP_UNROLL
    for (int half = 0; half < 2; ++half) {
      notes[half].mean = sum_across_row(notes[half].mean);
      notes[half].log_sum =
          token(half) < in_.tokens ? log_sum(half) * std::numbers::log2e_v<float> : INFINITY;
      if (lane_of_warp() % 4 == 0) {
        in_.notes[Index{head_} * in_.padded_tokens + token(half)] = notes[half];
      }
    }
    return notes;
  }

  __device__ __forceinline__ void start_tile(const Columns& from, int first,
                                             SharedAddress tile) const {
    LOCKSTEP_UNROLL
    for (int i = 0; i < kAttentionRows * Tile::kCells; i += kTileThreads) {
      const int row = static_cast<int>((i + threadIdx.x) / Tile::kCells);
      const int cell = static_cast<int>(threadIdx.x % Tile::kCells);
      start_copy(tile + Tile::place(row, cell), from.at(first + row, cell * kWide),
                 first + row < in_.tokens);
    }
  }

  /// Calls `visit(first token, a, b)` for each chunk of the two, which is then in shared memory.
  template <class Visitor>
  __device__ __forceinline__ void sweep(const Columns& a, const Columns& b,
                                        const Visitor& visit) const {
    const auto stage = [&](int first) {
      return shared_ + first / kAttentionRows % 2 * 2 * Tile::kBytes;
    };
    LOCKSTEP_ROLLED
    for (int next = 0; next <= in_.padded_tokens; next += kAttentionRows) {
      await_copies<0>();
      __syncthreads();
      if (next < in_.tokens) {
        start_tile(a, next, stage(next));
        start_tile(b, next, stage(next) + Tile::kBytes);
      }
      end_group_of_copies();
      if (next == 0 || first_ >= in_.tokens) continue;
      LOCKSTEP_ROLLED
      for (int first = next - kAttentionRows; first < min(next, in_.tokens);
           first += kChunkTokens) {
        const SharedAddress chunk = stage(first) + first % kAttentionRows * Tile::kRowBytes;
        visit(first, chunk, chunk + Tile::kBytes);
      }
    }
  }

  /// The products of the owned tokens with those of a chunk.
  __device__ __forceinline__ static ChunkScores scores_of(const Owned& rows, SharedAddress chunk) {
    const int lane = lane_of_warp();
    ChunkScores scores{};
    LOCKSTEP_UNROLL
    for (int deeper = 0; deeper < Size / 16; ++deeper) {
      LOCKSTEP_UNROLL
      for (int j = 0; j < kChunkTokens / 16; ++j) {
        const Fragment right = load_matrices<false>(
            chunk + Tile::place(16 * j + lane / 16 * 8 + lane % 8, 2 * deeper + lane / 8 % 2));
        multiply_add<T>(scores[2 * j], rows[deeper], right[0], right[1]);
        multiply_add<T>(scores[2 * j + 1], rows[deeper], right[2], right[3]);
      }
    }
    return scores;
  }

  /// Adds the tokens of a chunk, each times its weight, which is first rounded to 16 bits.
  __device__ __forceinline__ static void add_mixed(Sums& sums, const ChunkScores& weights,
                                                   SharedAddress chunk) {
    const int lane = lane_of_warp();
    LOCKSTEP_UNROLL
    for (int deeper = 0; deeper < kChunkTokens / 16; ++deeper) {
      Fragment left;
      LOCKSTEP_UNROLL
      for (int i = 0; i < 4; ++i) {
        const auto& four = weights[2 * deeper + i / 2];
        left[i] = pair_of<T>(four[i % 2 * 2], four[i % 2 * 2 + 1]);
      }
      LOCKSTEP_UNROLL
      for (int j = 0; j < Size / 16; ++j) {
        const Fragment right =
            load_matrices<true>(chunk + Tile::place(16 * deeper + lane % 16, 2 * j + lane / 16));
        multiply_add<T>(sums[2 * j], left, right[0], right[1]);
        multiply_add<T>(sums[2 * j + 1], left, right[2], right[3]);
      }
    }
  }

  __device__ __forceinline__ void hide_padding(ChunkScores& scores, int first) const {
    if (first + kChunkTokens <= in_.tokens) return;
    const int real = in_.tokens - first - lane_of_warp() % 4 * 2;
    for_each_sum(scores, [&](int, int column, float& score) {
      if (column >= real) score = -INFINITY;
    });
  }

  const AttentionArguments& in_;
  SharedAddress shared_;
  unsigned head_;
  /// The warp's first token.
  int first_;
  /// Turns a product into a power of two.
  float exponent_;
};

template <class T, int Size, AttentionPass Pass>
__global__ void __launch_bounds__(kTileThreads)
    attention_kernel(const __grid_constant__ AttentionArguments in) {
  __shared__ __align__(128) Cell cells[HeadTile<T, Size>::kSharedBytes / kCellBytes];
  await_earlier_kernels();
  if constexpr (multiplies<T>(kArchitecture)) {
    const HeadTile<T, Size> tile(in, address_of(cells));
    if constexpr (Pass == AttentionPass::forward) tile.forward();
    if constexpr (Pass == AttentionPass::queries) tile.query_gradient();
    if constexpr (Pass == AttentionPass::keys) tile.key_gradients();
  }
}

template <class T, int Size>
const void* attention_kernel_for(AttentionPass pass) {
  constexpr std::array kKernels{attention_kernel<T, Size, AttentionPass::forward>,
                                attention_kernel<T, Size, AttentionPass::queries>,
                                attention_kernel<T, Size, AttentionPass::keys>};
  return reinterpret_cast<const void*>(kKernels.at(static_cast<std::size_t>(pass)));
}

}  // namespace

bool attend_on_tensor_cores(const Queue& queue, const AttentionShape& shape, AttentionPass pass,
                            const AttentionArguments& arguments) {
  const Index size = shape.head_size;
  if ((size != 32 && size != 64) || !has_tensor_core_code(shape.dtype)) return false;
  const auto of_type = [&]<class T>(T) {
    return size == 32 ? attention_kernel_for<T, 32>(pass) : attention_kernel_for<T, 64>(pass);
  };
  const Index blocks = shape.sequences * shape.heads * ceil_div(shape.tokens, kAttentionRows);
  launch_kernel(queue, shape.dtype == DType::bf16 ? of_type(BFloat16{}) : of_type(Float16{}),
                {{blocks, 1, 1}, kTileThreads}, &arguments);
  return true;
}

}  // namespace lockstep::device::cuda
