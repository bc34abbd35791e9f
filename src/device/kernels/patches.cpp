#include "device/kernels/patches.hpp"

#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device {
namespace {

/// Sizes are 32-bit, as a GPU divides those several times as fast.
template <class T>
struct GatherPatches {
  const T* input;
  T* patches;
  int height;
  int width;
  int stride;
  int padding;
  unsigned channels;
  unsigned kernel_width;
  unsigned out_height;
  unsigned out_width;
  unsigned window;
  Index columns;

  /// The window of one output pixel.
  struct Corner {
    Index sample;
    int y;
    int x;
  };

  /// Null in the padding, of the image or of the row.
  LOCKSTEP_HD const T* source(const Corner& corner, unsigned column) const {
    const unsigned tap = column / channels;
    const int y = corner.y + static_cast<int>(tap / kernel_width);
    const int x = corner.x + static_cast<int>(tap % kernel_width);
    if (column >= window || y < 0 || y >= height || x < 0 || x >= width) return nullptr;
    return input + ((corner.sample * height + y) * width + x) * channels + column % channels;
  }

  template <int W>
  LOCKSTEP_HD void at(Index row, Index column) const {
    const auto pixel = static_cast<unsigned>(row);
    const unsigned line = pixel / out_width;
    const Corner corner{line / out_height, static_cast<int>(line % out_height) * stride - padding,
                        static_cast<int>(pixel % out_width) * stride - padding};
    Pack<W> values{};
    if (channels % W == 0) {
      if (const T* first = source(corner, static_cast<unsigned>(column))) values = load<W>(first);
    } else {
      LOCKSTEP_UNROLL
      for (int i = 0; i < W; ++i) {
        if (const T* one = source(corner, static_cast<unsigned>(column) + i)) {
          values[i] = to_float(*one);
        }
      }
    }
    store(patches + row * columns + column, values);
  }
};

struct AddSlices {
  SliceExtent extent;
  const float* slices;
  float* sums;

  /// Packs are wide only if `kept_columns` is a multiple of their width, and then so is `columns`.
  template <int W>
  LOCKSTEP_HD void at(Index row, Index column) const {
    const Index lane = row / extent.rows;
    const Index slice_size = extent.rows * extent.columns;
    const float* first =
        slices + lane * extent.slices * slice_size + row % extent.rows * extent.columns + column;
    Pack<W> sum = load<W>(first);
    LOCKSTEP_UNROLL_4
    for (Index slice = 1; slice < extent.slices; ++slice) {
      sum = sum + load<W>(first + slice * slice_size);
    }
    store(sums + row * extent.kept_columns + column, sum);
  }
};

}  // namespace

Index patch_columns(const ConvShape& shape) {
  return round_up(window_size(shape), kWide);
}

void gather_patches(const Queue& queue, const ConvProblem& problem, const void* input,
                    void* patches) {
  const ConvShape& shape = problem.shape;
  with_activation_type(problem.dtype, [&]<class T>(T) {
    map(queue, problem.lanes * patch_rows(shape), patch_columns(shape),
        GatherPatches<T>{.input = static_cast<const T*>(input),
                         .patches = static_cast<T*>(patches),
                         .height = static_cast<int>(shape.height),
                         .width = static_cast<int>(shape.width),
                         .stride = static_cast<int>(shape.stride),
                         .padding = static_cast<int>(shape.padding),
                         .channels = static_cast<unsigned>(shape.in_channels),
                         .kernel_width = static_cast<unsigned>(shape.kernel_width),
                         .out_height = static_cast<unsigned>(shape.out_height()),
                         .out_width = static_cast<unsigned>(shape.out_width()),
                         .window = static_cast<unsigned>(window_size(shape)),
                         .columns = patch_columns(shape)});
  });
}

void add_slices(const Queue& queue, const SliceExtent& extent, const float* slices, float* sums) {
  map(queue, extent.lanes * extent.rows, extent.kept_columns, AddSlices{extent, slices, sums});
}

}  // namespace lockstep::device
