// The weight gradient. A row of the product is an output channel, a column is a weight of its
// window, and the depth runs over the output pixels of one slice of one lane.

#include <algorithm>
#include <bit>

#include "lockstep/base/format.hpp"
#include "lockstep/device/kernels/map.hpp"

#include "device/cuda/kernels/divisor.hpp"
#include "device/cuda/kernels/implicit.hpp"
#include "device/cuda/kernels/tile_choice.hpp"
#include "device/cuda/kernels/tile_product.hpp"

namespace lockstep::device::cuda {
namespace {

constexpr int kMostSlices = 1024;

struct WeightArguments {
  ImplicitShape shape;
  int window;
  int input_pixel_bytes;
  int gradient_pixel_bytes;
  /// Whether each output pixel lies over the input pixel of its own number.
  bool pointwise;
  Divisor by_width;
  Divisor by_height;
  Divisor by_slices;
  int lane_pixels;
  int slice_pixels;
  int slices_walked;
  unsigned column_tiles;
  unsigned tiles;
  const void* input;
  const void* gradient;
  /// [run of slices, group, row, column].
  float* totals;
};

template <class T, int Height>
class WeightTile {
 public:
  using Product = TileProduct<T, Height, kTileLength, Along::side, Along::side>;
  using Left = typename Product::Left;
  using Right = typename Product::Right;

  __device__ __forceinline__ WeightTile(const WeightArguments& in, SharedAddress shared)
      : in_(in),
        shared_(shared),
        first_row_(static_cast<int>(blockIdx.x % in.tiles / in.column_tiles) * Height),
        first_column_(static_cast<int>(blockIdx.x % in.column_tiles) * kTileLength) {
    const ImplicitShape& shape = in.shape;
    const int column = first_column_ + Right::side(0);
    const int tap = column / shape.in_channels;
    input_ = static_cast<const T*>(in.input) +
             (group() * shape.in_channels + column % shape.in_channels);
    gradient_ = static_cast<const T*>(in.gradient) +
                (group() * shape.out_channels + first_row_ + Left::side(0));
    dy_ = tap / shape.across.taps - shape.down.padding;
    dx_ = tap % shape.across.taps - shape.across.padding;
  }

  __device__ __forceinline__ void run() {
    const int rows = in_.shape.out_channels - first_row_;
    const int columns = in_.window - first_column_;
    const auto run = static_cast<int>(blockIdx.x / in_.tiles);
    Product product;
    LOCKSTEP_ROLLED
    for (int turn = 0; turn < in_.slices_walked; ++turn) {
      const auto [lane, slice] = in_.by_slices.split(run * in_.slices_walked + turn);
      first_pixel_ = lane * in_.lane_pixels + slice * in_.slice_pixels;
      pixels_ = min(in_.slice_pixels, in_.lane_pixels - slice * in_.slice_pixels);
      product.multiply(shared_, pixels_, rows, columns, *this);
      climb_tree(product, turn);
    }
    const int first_row = (run * in_.shape.groups + group()) * in_.shape.out_channels + first_row_;
    float* totals = in_.totals + Index{first_row} * in_.window + first_column_;
    product.for_each_pair([&](int row, int column, float left, float right) {
      if (row >= rows || column >= columns) return;
      *reinterpret_cast<float2*>(totals + (row * in_.window + column)) = {left, right};
    });
  }

  __device__ __forceinline__ void copy(int k, int /*stage*/, SharedAddress left,
                                       SharedAddress right) const {
    const ImplicitShape& shape = in_.shape;
    copy_pixels<Left>(k, left, gradient_, in_.gradient_pixel_bytes,
                      first_row_ + Left::side(0) < shape.out_channels,
                      [](int pixel) { return pixel; });
    const bool has_column = first_column_ + Right::side(0) < in_.window;
    if (in_.pointwise) {
      copy_pixels<Right>(k, right, input_, in_.input_pixel_bytes, has_column,
                         [](int pixel) { return pixel; });
    } else {
      copy_pixels<Right>(k, right, input_, in_.input_pixel_bytes, has_column,
                         [&](int pixel) { return pixel_under(pixel); });
    }
  }

  __device__ void arrived(int /*k*/, int /*stage*/, SharedAddress /*left*/) const {}

 private:
  __device__ static int group() { return static_cast<int>(blockIdx.y); }

  template <class Tile, class SourceOf>
  __device__ __forceinline__ void copy_pixels(int k, SharedAddress tile, const T* source,
                                              int pixel_bytes, bool in_side,
                                              const SourceOf& source_of) const {
    const int term = k + Tile::depth(0);
    const int terms_left = in_side ? pixels_ - term : 0;
    LOCKSTEP_UNROLL
    for (int i = 0; i < Tile::kShare; ++i) {
      const int pixel = source_of(first_pixel_ + term + i);
      start_copy(Tile::slot(tile, i), row_at(source, pixel, pixel_bytes),
                 i < terms_left && pixel >= 0);
    }
  }

  /// The input pixel under this thread's tap of an output pixel, or -1 in the padding.
  __device__ __forceinline__ int pixel_under(int pixel) const {
    const ImplicitShape& shape = in_.shape;
    const auto [line, out_x] = in_.by_width.split(pixel);
    const auto [sample, out_y] = in_.by_height.split(line);
    const int y = out_y * shape.down.stride + dy_;
    const int x = out_x * shape.across.stride + dx_;
    const bool inside = static_cast<unsigned>(y) < static_cast<unsigned>(shape.down.input) &&
                        static_cast<unsigned>(x) < static_cast<unsigned>(shape.across.input);
    return inside ? (sample * shape.down.input + y) * shape.across.input + x : -1;
  }

  /// Adds each left subtree that this slice completes, and leaves the sum to wait for its right
  /// one. Each level of the tree has a tile in shared memory, in which a thread keeps to its own
  /// places.
  __device__ __forceinline__ void climb_tree(Product& product, int turn) const {
    float2* waiting = shared_at<float2>(shared_ + Product::kPipelineBytes) + threadIdx.x;
    LOCKSTEP_ROLLED
    for (int bits = turn; bits % 2 != 0; bits /= 2) {
      product.for_each_pair([&](int /*row*/, int /*column*/, float& left, float& right) {
        const float2 earlier = *waiting;
        left = earlier.x + left;
        right = earlier.y + right;
        waiting += kTileThreads;
      });
    }
    if (turn + 1 == in_.slices_walked) return;
    product.for_each_pair([&](int /*row*/, int /*column*/, float left, float right) {
      *waiting = {left, right};
      waiting += kTileThreads;
    });
  }

  const WeightArguments& in_;
  SharedAddress shared_;
  int first_row_;
  int first_column_;
  /// At this thread's channels.
  const T* input_;
  const T* gradient_;
  /// From a window's place to this thread's tap.
  int dy_;
  int dx_;
  /// Of the present slice.
  int first_pixel_ = 0;
  int pixels_ = 0;
};

template <class T, int Height>
__global__ void __launch_bounds__(kTileThreads, Height == 128 ? 2 : 3)
    weight_kernel(const __grid_constant__ WeightArguments in) {
  extern __shared__ __align__(128) Cell weight_cells[];
  await_earlier_kernels();
  if constexpr (multiplies<T>(kArchitecture))
    WeightTile<T, Height>(in, address_of(weight_cells)).run();
}

const void* weight_kernel_for(DType dtype, int channels) {
  return kernel_for(dtype, channels, []<class T, class Height>(T, Height) {
    return reinterpret_cast<const void*>(weight_kernel<T, Height::value>);
  });
}

/// Adds the blocks' totals, `count` for each result, in the tree. `count` is a power of two.
struct AddTotals {
  static constexpr int kAtOnce = 8;
  static constexpr int kLevels = std::bit_width(unsigned{kMostSlices * kMostLanesSummed / kAtOnce});

  const float* totals;
  int count;
  Index size;
  float* results;

  template <int W, int Count = kAtOnce>
  LOCKSTEP_HD Pack<W> subtree(const float* first) const {
    if constexpr (Count == 1) {
      return load<W>(first);
    } else {
      return subtree<W, Count / 2>(first) + subtree<W, Count / 2>(first + Count / 2 * size);
    }
  }

  template <int W>
  LOCKSTEP_HD void at(Index result, Index i) const {
    const float* first = totals + result * count * size + i;
    Pack<W> sum{};
    if (count == 2) sum = subtree<W, 2>(first);
    if (count == 4) sum = subtree<W, 4>(first);
    Array<Pack<W>, kLevels> waiting{};
    LOCKSTEP_ROLLED
    for (int turn = 0; turn < count / kAtOnce; ++turn) {
      sum = subtree<W>(first + turn * kAtOnce * size);
      // Unrolled, so that the waiting sums stay in registers.
      bool climbing = true;
      LOCKSTEP_UNROLL
      for (int level = 0; level < kLevels; ++level) {
        const bool right = (turn >> level & 1) != 0;
        if (climbing && right) sum = waiting[level] + sum;
        if (climbing && !right) waiting[level] = sum;
        climbing = climbing && right;
      }
    }
    store(results + result * size + i, sum);
  }
};

Index weight_tiles(const ImplicitShape& shape, int channels) {
  return ceil_div(shape.out_channels, channels) * ceil_div(shape.window_size(), kTileLength);
}

Index runs_of_slices(const ConvProblem& problem, const ImplicitShape& shape,
                     const WeightGradientSplit& split) {
  return problem.lanes * slices_of_lane(shape) / split.slices_walked;
}

class WeightProduct final : public ConvKernel {
 public:
  WeightProduct(const ConvProblem& problem, const ImplicitShape& shape,
                const WeightGradientSplit& split)
      : function_(weight_kernel_for(problem.dtype, split.channels)),
        shape_(shape),
        split_(split),
        runs_(runs_of_slices(problem, shape, split)),
        results_(problem.lanes / split.lanes_summed) {}

  std::size_t workspace_bytes() const override {
    return runs_ == results_ ? 0 : runs_ * shape_.weight_size() * sizeof(float);
  }
  std::string describe() const override {
    return fmt::format("Lockstep's tiles of {} x {}, {} a lane, {} a block", kTileLength,
                       split_.channels, counted(slices_of_lane(shape_), "slice"),
                       split_.slices_walked);
  }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    auto* totals = static_cast<float*>(runs_ == results_ ? operands.result : operands.workspace);
    const WeightArguments arguments = arguments_for(operands, totals);
    launch_kernel(queue, function_,
                  {{runs_ * arguments.tiles, shape_.groups, 1},
                   kTileThreads,
                   weight_product_shared_bytes(split_)},
                  &arguments);
    if (runs_ == results_) return;
    const Index size = shape_.weight_size();
    detail::map_packs<2>(queue, results_, size,
                         AddTotals{totals, static_cast<int>(runs_ / results_), size,
                                   static_cast<float*>(operands.result)});
  }

 private:
  WeightArguments arguments_for(const ConvOperands& operands, float* totals) const {
    const auto one_to_one = [](const ImplicitAxis& axis) {
      return axis.taps == 1 && axis.stride == 1 && axis.padding == 0;
    };
    const int slices = slices_of_lane(shape_);
    return {
        .shape = shape_,
        .window = static_cast<int>(shape_.window_size()),
        .input_pixel_bytes = static_cast<int>(shape_.groups * shape_.in_channels * sizeof(Float16)),
        .gradient_pixel_bytes =
            static_cast<int>(shape_.groups * shape_.out_channels * sizeof(Float16)),
        .pointwise = one_to_one(shape_.down) && one_to_one(shape_.across),
        .by_width = Divisor(shape_.across.output),
        .by_height = Divisor(shape_.down.output),
        .by_slices = Divisor(slices),
        .lane_pixels = shape_.output_pixels(),
        .slice_pixels = static_cast<int>(ceil_div(shape_.output_pixels(), slices)),
        .slices_walked = split_.slices_walked,
        .column_tiles = static_cast<unsigned>(ceil_div(shape_.window_size(), kTileLength)),
        .tiles = static_cast<unsigned>(weight_tiles(shape_, split_.channels)),
        .input = operands.first,
        .gradient = operands.second,
        .totals = totals};
  }

  const void* function_;
  ImplicitShape shape_;
  WeightGradientSplit split_;
  Index runs_;
  Index results_;
};

}  // namespace

int slices_of_lane(const ImplicitShape& shape) {
  // A rank with one lane should still have work for much of a GPU.
  constexpr Index kTilesWanted = 32;
  constexpr int kFewestPixels = 512;
  // Tensor cores cut their sums towards zero, so a long chain of like signs comes out low.
  constexpr int kMostPixels = 4096;
  const Index tiles = shape.groups * weight_tiles(shape, kTileChannels[0]);
  int slices = 1;
  for (; slices < kMostSlices; slices *= 2) {
    const int pixels = shape.output_pixels() / slices;
    if (pixels <= kMostPixels && (slices * tiles >= kTilesWanted || pixels < 2 * kFewestPixels))
      break;
  }
  return slices;
}

SharedKernel weight_product(const ConvProblem& problem, const ImplicitShape& shape,
                            const WeightGradientSplit& split) {
  return std::make_shared<WeightProduct>(problem, shape, split);
}

Index weight_product_blocks(const ConvProblem& problem, const ImplicitShape& shape,
                            const WeightGradientSplit& split) {
  return runs_of_slices(problem, shape, split) * shape.groups * weight_tiles(shape, split.channels);
}

std::size_t weight_product_shared_bytes(const WeightGradientSplit& split) {
  const int stages = stages_on(architecture_of(weight_kernel_for(DType::f16, split.channels)));
  const int levels = std::countr_zero(static_cast<unsigned>(split.slices_walked));
  return stages * stage_bytes(split.channels, kTileLength) +
         levels * split.channels * kTileLength * sizeof(float);
}

}  // namespace lockstep::device::cuda
