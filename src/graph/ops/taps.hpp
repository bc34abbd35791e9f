#pragma once

#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/graph/lowering.hpp"

#include "graph/ops/windows.hpp"

/// Bilinear reads of an image at places that the model chooses, for deformable convolution and
/// deformable attention.
namespace lockstep::graph {

/// One read: between the pixel (top, left) and three neighbours. Corner k is k / 2 rows down and
/// k % 2 columns right.
struct alignas(16) Tap {
  static constexpr int kCorners = 4;
  /// As `top` and `left`, puts every corner outside the image.
  static constexpr std::int16_t kOutside = -2;

  std::int16_t top;
  std::int16_t left;
  /// From the first corner, in [0, 1].
  float down;
  float right;
  /// Multiplies what is read.
  float mask;

  LOCKSTEP_HD float weight(int corner) const {
    return mask * ((corner / 2 == 1 ? down : 1 - down) * (corner % 2 == 1 ? right : 1 - right));
  }
};

/// The loss's derivatives by a tap's place, in pixels, and by its mask.
struct TapSlopes {
  float down;
  float right;
  float mask;
};

/// The image's channels are cut into heads. Taps are numbered by sample, reader, head and point,
/// and the points of a head add up to one row of the result.
struct Gathering {
  Plane in;
  /// Of one head.
  Index channels;
  unsigned taps_per_sample;
  unsigned heads = 1;
  unsigned points = 1;

  Type table(Index batch) const { return {DType::u8, {batch, taps_per_sample, sizeof(Tap)}}; }

  LOCKSTEP_HD Index sample_of(Index tap) const {
    return static_cast<unsigned>(tap) / taps_per_sample;
  }
  LOCKSTEP_HD unsigned result_of(Index tap) const { return static_cast<unsigned>(tap) / points; }
  LOCKSTEP_HD Index head_of(Index tap) const { return result_of(tap) % heads; }
  /// The first element of the image that the tap can read.
  LOCKSTEP_HD Index origin_of(Index tap) const {
    return (in.row(sample_of(tap), 0, 0) * heads + head_of(tap)) * channels;
  }

  /// Pixel centres are whole numbers.
  LOCKSTEP_HD Tap tap_at(float y, float x, float mask) const {
    if (y >= -1 && y < static_cast<float>(in.height) && x >= -1 &&
        x < static_cast<float>(in.width)) {
      const float top = floorf(y);
      const float left = floorf(x);
      return {static_cast<std::int16_t>(top), static_cast<std::int16_t>(left), y - top, x - left,
              mask};
    }
    // A place that is not a number must reach the loss.
    return {Tap::kOutside, Tap::kOutside, 0, 0, std::isnan(x + y) ? NAN : mask};
  }

  /// W channels of a corner, from `first` in the first pixel; zeros outside the image.
  template <int W, class T>
  LOCKSTEP_HD device::Pack<W> corner_of(const T* first, const Tap& tap, int corner) const {
    const int i = tap.top + corner / 2;
    const int j = tap.left + corner % 2;
    if (i < 0 || i >= in.height || j < 0 || j >= in.width) return device::Pack<W>{};
    return device::load<W>(first + in.row(0, i, j) * heads * channels);
  }

  template <class T>
  LOCKSTEP_HD TapSlopes slopes(const T* x, const T* dresult, Index index, const Tap& tap) const {
    const T* image = x + origin_of(index);
    const T* gradient = dresult + result_of(index) * channels;
    const auto p = channels % device::kWide == 0 ? products<device::kWide>(image, gradient, tap)
                                                 : products<1>(image, gradient, tap);
    const float upper = fmaf(tap.right, p[1] - p[0], p[0]);
    const float lower = fmaf(tap.right, p[3] - p[2], p[2]);
    const float across = fmaf(tap.down, p[3] - p[2], (1 - tap.down) * (p[1] - p[0]));
    return {tap.mask * (lower - upper), tap.mask * across, fmaf(tap.down, lower - upper, upper)};
  }

  /// For each corner, the sum over channels of its value times the result's gradient.
  template <int W, class T>
  LOCKSTEP_HD device::Pack<Tap::kCorners> products(const T* image, const T* dresult,
                                                   const Tap& tap) const {
    device::Array<device::Pack<W>, Tap::kCorners> sums{};
    for (Index c = 0; c < channels; c += W) {
      const auto gradient = device::load<W>(dresult + c);
      LOCKSTEP_UNROLL
      for (int corner = 0; corner < Tap::kCorners; ++corner) {
        const auto value = corner_of<W>(image + c, tap, corner);
        sums[corner] = device::generate<W>(
            [&](int k) { return fmaf(gradient[k], value[k], sums[corner][k]); });
      }
    }
    device::Pack<Tap::kCorners> totals{};
    LOCKSTEP_UNROLL
    for (int i = 0; i < Tap::kCorners * W; ++i) totals[i / W] += sums[i / W][i % W];
    return totals;
  }
};

/// Within the launch that has just written `taps`.
void read_taps(Binder& on, const Gathering& gathering, const Operand& x, const Operand& taps,
               const Operand& result);

/// The gradient of the image `x`, from that of what its `taps` have read.
Value gradient_through_taps(Graph& graph, const Gathering& gathering, Value x, Value taps,
                            Value dresult);

}  // namespace lockstep::graph
