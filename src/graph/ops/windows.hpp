#pragma once

#include "lockstep/base/half.hpp"
#include "lockstep/graph/ops.hpp"

/// The geometry of windows that slide over NHWC images.
namespace lockstep::graph {

struct Pixel {
  Index sample;
  int y;
  int x;
};

/// Images as a matrix with a row for each pixel.
struct Plane {
  int height;
  int width;

  explicit Plane(const Shape& nhwc)
      : height(static_cast<int>(nhwc[1])), width(static_cast<int>(nhwc[2])) {}

  LOCKSTEP_HD Pixel pixel(Index row) const {
    const auto index = static_cast<unsigned>(row);  // 64-bit division is slow on a GPU.
    const unsigned line = index / width;
    return {line / height, static_cast<int>(line % height), static_cast<int>(index % width)};
  }
  LOCKSTEP_HD Index row(Index sample, int y, int x) const {
    return (sample * height + y) * width + x;
  }
};

/// The half-open run [begin, end) of pixels or windows.
struct Span {
  int begin;
  int end;
};

/// Windows along one side of an image.
struct Sweep {
  int length;
  int windows;
  int size = 1;
  int stride = 1;
  /// Before the first pixel.
  int padding = 0;

  static Sweep of(Index length, Index windows, const PoolWindow& window) {
    return {static_cast<int>(length), static_cast<int>(windows), static_cast<int>(window.size),
            static_cast<int>(window.stride), static_cast<int>(window.padding)};
  }
  /// No windows, if `window` does not fit.
  static Sweep of(Index length, const PoolWindow& window) {
    const Index room =
        length + 2 * window.padding - window.size + (window.ceil ? window.stride - 1 : 0);
    if (room < 0 || window.size < 1 || window.stride < 1) return of(length, 0, window);
    const Index last = room / window.stride;
    const bool starts_inside = last * window.stride < length + window.padding;
    return of(length, starts_inside ? last + 1 : last, window);
  }

  /// Whether there are windows, each with a pixel in it.
  bool fits() const {
    return windows > 0 && padding >= 0 && padding < size && start(windows - 1) < length;
  }

  LOCKSTEP_HD int start(int window) const { return window * stride - padding; }
  LOCKSTEP_HD Span pixels_of(int window) const {
    const int first = start(window);
    return {first < 0 ? 0 : first, first + size < length ? first + size : length};
  }
  LOCKSTEP_HD Span windows_over(int pixel) const {
    const int padded = pixel + padding;
    const int end = padded / stride + 1;
    return {padded < size ? 0 : (padded - size) / stride + 1, end < windows ? end : windows};
  }
};

struct Pooling {
  Sweep down;
  Sweep across;
  Index channels;
  Plane in;
  Plane out;

  Pooling(const Sweep& along_height, const Sweep& along_width, Index depth)
      : down(along_height),
        across(along_width),
        channels(depth),
        in({1, down.length, across.length}),
        out({1, down.windows, across.windows}) {}

  Shape output(Index batch) const { return {batch, out.height, out.width, channels}; }
};

/// The type of `x`, after checking that it is NHWC samples.
Type require_images(const Graph& graph, std::string_view op, Value x);

}  // namespace lockstep::graph
