// The forward pass and the data gradient. A row of the product is a pixel of the result, a column
// is one of its channels, and the depth runs over the window's taps and, within each, the source's
// channels.

#include <algorithm>

#include "lockstep/device/kernels/norm_formulas.hpp"
#include "lockstep/device/kernels/sum_chunks.hpp"

#include "device/cuda/kernels/divisor.hpp"
#include "device/cuda/kernels/implicit.hpp"
#include "device/cuda/kernels/tile_choice.hpp"
#include "device/cuda/kernels/tile_product.hpp"

namespace lockstep::device::cuda {
namespace {

static_assert(kTileLength == kChunkRows, "a tile's pixels are one chunk of a norm's sums");

struct WindowArguments {
  ImplicitShape shape;
  /// Of one group.
  int source_channels;
  int result_channels;
  int window;
  int source_pixel_bytes;
  Divisor by_source_channels;
  /// The rows of a product are a grid of positions in each sample.
  Divisor by_positions_across;
  Divisor by_positions_down;
  /// A tile never spans two lanes of this many rows.
  unsigned lane_rows;
  unsigned column_tiles;
  bool fuses_before;
  bool fuses_after;
  ConvOperands operands;
  /// The first operand, or the one or two tensors that the pass before makes it from.
  const void* source;
  const void* second_source;
};

/// How a block's positions and taps map to the source along one axis.
///
/// In the data gradient of a strided convolution, only every stride-th tap reaches a given pixel.
/// The pixels of each phase of the stride are therefore a product of their own, over those taps.
template <bool Backward>
struct Sweep {
  int source_size;
  int taps;
  int first_tap = 0;
  /// The source under the first tap of position 0.
  int origin;

  __device__ Sweep(const ImplicitAxis& axis, int phase)
      : source_size(Backward ? axis.output : axis.input), taps(axis.taps), origin(-axis.padding) {
    if (!Backward || axis.stride == 1) {
      if (Backward) origin = axis.padding;
      return;
    }
    origin = (phase + axis.padding) / axis.stride;
    first_tap = phase + axis.padding - origin * axis.stride;
    taps = (axis.taps - first_tap + axis.stride - 1) / axis.stride;
  }

  /// A bit for each tap that lies inside the source, if the first lies at `source`.
  __device__ unsigned taps_inside(int source) const {
    const int first = max(Backward ? source - source_size + 1 : -source, 0);
    const int end = min(Backward ? source + 1 : source_size - source, taps);
    return first < end ? (1U << end) - (1U << first) : 0;
  }
};

struct Position {
  int sample;
  int y;
  int x;

  __device__ static Position of(const WindowArguments& in, int row) {
    const auto [line, x] = in.by_positions_across.split(row);
    const auto [sample, y] = in.by_positions_down.split(line);
    return {sample, y, x};
  }
};

template <class T, int Width, bool Backward>
class WindowTile {
 public:
  /// Weights are [out, tap, in], so going back their neighbours are columns.
  using Product =
      TileProduct<T, kTileLength, Width, Along::depth, Backward ? Along::side : Along::depth>;
  using Left = typename Product::Left;
  using Right = typename Product::Right;
  using Before =
      std::conditional_t<Backward, NormInputGradient<T, Rectifier>, NormOutput<T, Rectifier>>;
  using Results = CellMatrix<kTileLength, Width / kWide>;

  __device__ __forceinline__ WindowTile(const WindowArguments& in, SharedAddress shared)
      : in_(in),
        shared_(shared),
        chunk_(Chunk::of(blockIdx.x / in.column_tiles, in.lane_rows)),
        first_column_(static_cast<int>(blockIdx.x % in.column_tiles) * Width),
        down_(in.shape.down, phase_down()),
        across_(in.shape.across, phase_across()),
        depth_(down_.taps * across_.taps * in.source_channels),
        inverse_taps_(65536U / max(across_.taps, 1) + 1) {
    LOCKSTEP_UNROLL
    for (int i = 0; i < Left::kShare; ++i) {
      const auto at = Position::of(in, static_cast<int>(chunk_.first_row) + Left::side(i));
      const int y = at.y * (Backward ? 1 : in.shape.down.stride) + down_.origin;
      const int x = at.x * (Backward ? 1 : in.shape.across.stride) + across_.origin;
      const int pixel = (at.sample * down_.source_size + y) * across_.source_size + x;
      const unsigned taps = down_.taps_inside(y) << kMostTaps | across_.taps_inside(x);
      corners_[i] = {pixel, Left::side(i) < chunk_.rows ? taps : 0};
    }
  }

  __device__ __forceinline__ void run() const {
    Product product;
    product.multiply(shared_, depth_, chunk_.rows, in_.result_channels - first_column_, *this);
    product.for_each_pair([&](int row, int column, float left, float right) {
      word(row, column) = pair_of<T>(left, right);
    });
    __syncthreads();
    // The gradient's sums store the result themselves, once it has been through the ReLU.
    if (!Backward || !in_.fuses_after) store_results();
    if (!in_.fuses_after) return;
    const NormOperands& after = in_.operands.after;
    const auto in_tile = [&](int row, int cell) {
      return shared_at<T>(shared_ + Results::place(row, cell));
    };
    if constexpr (Backward) {
      using Sums = NormGradientSums<T, Rectifier>;
      sum_results(Sums{{after, {after.rectifies}}}, in_tile, after.chunks);
      if (after.residual_chunks == nullptr) return;
      __syncthreads();
      const auto kept = [&](int row, int cell) {
        return typed(after.result) + (chunk_.first_row + row) * all_columns() +
               column_at(cell * kWide);
      };
      sum_results(Sums{{sums_of_residual(after), {false}}}, kept, after.residual_chunks);
    } else {
      sum_results(NormMoments<T>{}, in_tile, after.chunks);
    }
  }

  __device__ __forceinline__ void copy(int k, int stage, SharedAddress left,
                                       SharedAddress right) const {
    const Term term = term_at(k + Left::depth(0));
    const bool in_depth = k + Left::depth(0) < depth_;
    const unsigned tap = 1U << (kMostTaps + term.tap_y % kMostTaps) | 1U << term.tap_x;
    const int pixels = term.tap_y * across_.source_size + term.tap_x;
    const int channel = group() * in_.source_channels + term.channel;
    const auto copy_rows = [&](SharedAddress tile, const void* source) {
      const void* first =
          row_at(typed(source) + channel, Backward ? -pixels : pixels, in_.source_pixel_bytes);
      LOCKSTEP_UNROLL
      for (int i = 0; i < Left::kShare; ++i) {
        start_copy(Left::slot(tile, i), row_at(first, corners_[i].pixel, in_.source_pixel_bytes),
                   in_depth && (tap & ~corners_[i].taps) == 0);
      }
    };
    copy_rows(left, in_.source);
    copy_weights(k, right);
    if (in_.second_source != nullptr) copy_rows(second_tile(stage), in_.second_source);
  }

  /// The norm's pass, in place. The window is one pixel, so the depth is the channel. Cells past an
  /// edge stay zero, and the first tile of each row of tiles keeps the values for later readers.
  __device__ __forceinline__ void arrived(int k, int stage, SharedAddress left) const {
    const int channel = k + Left::depth(0);
    if (!in_.fuses_before || channel >= depth_) return;
    const Before pass = before();
    const int column = group() * in_.source_channels + channel;
    const auto constants = pass.template constants<kWide>(column);
    LOCKSTEP_UNROLL
    for (int i = 0; i < Left::kShare; ++i) {
      if (corners_[i].taps == 0) continue;
      T* own = shared_at<T>(Left::slot(left, i));
      Fetched<T, kWide> second{};
      if (pass.second() != nullptr)
        second = fetch<kWide>(shared_at<T>(Left::slot(second_tile(stage), i)));
      const Pack<kWide> value = pass.value(constants, load<kWide>(own), second.unpack());
      store(own, value);
      if (first_column_ == 0) pass.keep(corners_[i].pixel * pass.on.channels + column, value);
    }
  }

 private:
  /// The window of one of the thread's rows.
  struct Corner {
    /// The source under its first tap.
    int pixel;
    /// The taps inside the source: those down in the high half, and those across in the low.
    unsigned taps;
  };

  /// A place in the depth. Its taps count those of this phase.
  struct Term {
    int tap_y;
    int tap_x;
    int channel;
  };

  __device__ static const T* typed(const void* address) { return static_cast<const T*>(address); }
  __device__ static int group() { return static_cast<int>(blockIdx.y); }
  __device__ bool in_phases() const { return Backward && gridDim.z > 1; }
  __device__ int phase_down() const {
    return in_phases() ? blockIdx.z / in_.shape.across.stride : 0;
  }
  __device__ int phase_across() const {
    return in_phases() ? blockIdx.z % in_.shape.across.stride : 0;
  }

  __device__ Before before() const {
    return {{in_.operands.before, {in_.operands.before.rectifies}}};
  }
  __device__ SharedAddress second_tile(int stage) const {
    return shared_ + Product::kPipelineBytes + stage * Left::kBytes;
  }

  __device__ __forceinline__ Term term_at(int k) const {
    const auto [tap, channel] = in_.by_source_channels.split(k);
    const auto tap_y = static_cast<int>(tap * inverse_taps_ >> 16U);
    return {tap_y, tap - tap_y * across_.taps, channel};
  }

  __device__ __forceinline__ void copy_weights(int k, SharedAddress tile) const {
    const ImplicitShape& shape = in_.shape;
    const int column = first_column_ + Right::side(0);
    int out = column;
    int within = k + Right::depth(0);
    const int columns_left = within < depth_ ? in_.result_channels - column : 0;
    if constexpr (Backward) {
      const Term term = term_at(within);
      const int tap = (down_.first_tap + term.tap_y * shape.down.stride) * shape.across.taps +
                      across_.first_tap + term.tap_x * shape.across.stride;
      out = term.channel;
      within = tap * shape.in_channels + column;
    }
    const T* first =
        typed(in_.operands.second) + ((group() * shape.out_channels + out) * in_.window + within);
    LOCKSTEP_UNROLL
    for (int i = 0; i < Right::kShare; ++i) {
      const int further = Right::side(i) - Right::side(0);
      start_copy(Right::slot(tile, i), first + (Backward ? i : further) * in_.window,
                 further < columns_left);
    }
  }

  /// Two rounded results, while they wait in shared memory.
  __device__ std::uint32_t& word(int row, int column) const {
    return shared_at<std::uint32_t>(shared_ + Results::place(row, column >> 3))[column >> 1 & 3];
  }
  __device__ int all_columns() const { return in_.shape.groups * in_.result_channels; }
  /// The channel at `place` in the tile, or -1 past the edge.
  __device__ int column_at(int place) const {
    const int column = first_column_ + place;
    return column < in_.result_channels ? group() * in_.result_channels + column : -1;
  }

  /// -1 if the last position of a phase lies past the edge.
  __device__ __forceinline__ int result_pixel(int row) const {
    if (!in_phases()) return row;
    const ImplicitShape& shape = in_.shape;
    const auto at = Position::of(in_, row);
    const int y = at.y * shape.down.stride + phase_down();
    const int x = at.x * shape.across.stride + phase_across();
    if (y >= shape.down.input || x >= shape.across.input) return -1;
    return (at.sample * shape.down.input + y) * shape.across.input + x;
  }

  __device__ __forceinline__ void store_results() const {
    const int cell = static_cast<int>(threadIdx.x % Results::kCells);
    const int column = column_at(cell * kWide);
    if (column < 0) return;
    T* results = static_cast<T*>(in_.operands.result) + column;
    LOCKSTEP_ROLLED
    for (int row = static_cast<int>(threadIdx.x / Results::kCells); row < chunk_.rows;
         row += kTileThreads / Results::kCells) {
      const int pixel = result_pixel(static_cast<int>(chunk_.first_row) + row);
      if (pixel < 0) continue;
      *reinterpret_cast<Cell*>(results + Index{pixel} * all_columns()) =
          *shared_at<Cell>(shared_ + Results::place(row, cell));
    }
  }

  /// `source(row, cell)` is the address of the values to take.
  template <class Pass, class Source>
  __device__ __forceinline__ void sum_results(const Pass& pass, const Source& source,
                                              float* chunks) const {
    auto& strands = *shared_at<StrandSums<Width>>(shared_ + Results::kBytes);
    const auto thread = static_cast<int>(threadIdx.x);
    const int cell = static_cast<int>(threadIdx.x % Results::kCells);
    const int column = column_at(cell * kWide);
    LOCKSTEP_ROLLED
    for (int strand = static_cast<int>(threadIdx.x / Results::kCells);
         strand < kStrands && column >= 0; strand += kTileThreads / Results::kCells) {
      strands.template sum_strand<kWide>(pass, chunk_, all_columns(), column, cell * kWide, strand,
                                         [&](int row) { return fetch<kWide>(source(row, cell)); });
    }
    __syncthreads();
    if (thread >= Width || column_at(thread) < 0) return;
    strands.finish(pass, chunk_, all_columns(), column_at(thread), thread,
                   half_of<T>(word(0, thread), thread % 2 != 0), chunks);
  }

  const WindowArguments& in_;
  SharedAddress shared_;
  Chunk chunk_;
  int first_column_;
  Sweep<Backward> down_;
  Sweep<Backward> across_;
  int depth_;
  /// 2^16 over the taps across, rounded up.
  unsigned inverse_taps_;
  Array<Corner, Left::kShare> corners_;
};

/// The narrower tiles serve layers that wait for memory, where more blocks at a time help.
template <class T, int Width, bool Backward>
__global__ void __launch_bounds__(kTileThreads, Width == 128 ? 2 : 3)
    window_kernel(const __grid_constant__ WindowArguments in) {
  extern __shared__ __align__(128) Cell window_cells[];
  await_earlier_kernels();
  if constexpr (multiplies<T>(kArchitecture))
    WindowTile<T, Width, Backward>(in, address_of(window_cells)).run();
}

template <bool Backward>
const void* window_kernel_for(DType dtype, int channels) {
  return kernel_for(dtype, channels, []<class T, class Width>(T, Width) {
    return reinterpret_cast<const void*>(window_kernel<T, Width::value, Backward>);
  });
}

class WindowProduct final : public ConvKernel {
 public:
  WindowProduct(const ConvProblem& problem, const ImplicitShape& shape, int channels)
      : backward_(problem.pass == ConvPass::data_gradient),
        channels_(channels),
        function_(backward_ ? window_kernel_for<true>(problem.dtype, channels)
                            : window_kernel_for<false>(problem.dtype, channels)),
        arguments_(arguments_of(problem, shape)) {
    const Index lanes = arguments_.fuses_after ? problem.lanes : 1;
    blocks_ = {lanes * ceil_div(arguments_.lane_rows, kTileLength) * arguments_.column_tiles,
               shape.groups, backward_ ? shape.down.stride * shape.across.stride : 1};
  }

  Index blocks() const { return blocks_[0] * blocks_[1] * blocks_[2]; }

  std::size_t workspace_bytes() const override { return 0; }
  std::string describe() const override {
    return fmt::format("Lockstep's tiles of {} x {}{}{}", kTileLength, channels_,
                       arguments_.fuses_before ? ", norm before" : "",
                       arguments_.fuses_after ? ", sums after" : "");
  }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    WindowArguments arguments = arguments_;
    arguments.operands = operands;
    arguments.source = operands.first;
    if (const NormOperands& norm = operands.before; arguments.fuses_before) {
      arguments.source = backward_ ? norm.dy : norm.x;
      arguments.second_source = backward_ ? norm.x : norm.residual;
    }
    const int sources = arguments.second_source == nullptr ? 1 : 2;
    const std::size_t pipeline =
        stages_on(architecture_of(function_)) * stage_bytes(sources * kTileLength, channels_);
    const std::size_t results =
        channels_ * (kTileLength * sizeof(Float16) +
                     (arguments.fuses_after ? 2 * kStrands * sizeof(float) : 0));
    launch_kernel(queue, function_, {blocks_, kTileThreads, std::max(pipeline, results)},
                  &arguments);
  }

 private:
  WindowArguments arguments_of(const ConvProblem& problem, const ImplicitShape& shape) const {
    const auto positions = [&](const ImplicitAxis& axis) {
      return backward_ ? static_cast<int>(ceil_div(axis.input, axis.stride)) : axis.output;
    };
    const int source_channels = backward_ ? shape.out_channels : shape.in_channels;
    const int result_channels = backward_ ? shape.in_channels : shape.out_channels;
    const bool fuses_after = problem.fusion.after != NormUse::none;
    // Without sums, rows have nothing to do with each other, and all lanes are one.
    const Index samples = shape.samples * (fuses_after ? 1 : problem.lanes);
    return {
        .shape = shape,
        .source_channels = source_channels,
        .result_channels = result_channels,
        .window = static_cast<int>(shape.window_size()),
        .source_pixel_bytes = static_cast<int>(shape.groups * source_channels * sizeof(Float16)),
        .by_source_channels = Divisor(source_channels),
        .by_positions_across = Divisor(positions(shape.across)),
        .by_positions_down = Divisor(positions(shape.down)),
        .lane_rows =
            static_cast<unsigned>(samples * positions(shape.down) * positions(shape.across)),
        .column_tiles = static_cast<unsigned>(ceil_div(result_channels, channels_)),
        .fuses_before = problem.fusion.before != NormUse::none,
        .fuses_after = fuses_after};
  }

  bool backward_;
  int channels_;
  const void* function_;
  WindowArguments arguments_;
  std::array<Index, 3> blocks_{};
};

}  // namespace

bool has_tensor_core_code(DType dtype) {
  if (size_of(dtype) != 2) return false;
  const int architecture = architecture_of(window_kernel_for<false>(dtype, kTileChannels[0]));
  return dtype == DType::bf16 ? multiplies<BFloat16>(architecture)
                              : multiplies<Float16>(architecture);
}

SharedKernel window_product(const ConvProblem& problem, const ImplicitShape& shape, int channels) {
  return std::make_shared<WindowProduct>(problem, shape, channels);
}

Index window_product_blocks(const ConvProblem& problem, const ImplicitShape& shape, int channels) {
  return WindowProduct(problem, shape, channels).blocks();
}

}  // namespace lockstep::device::cuda
