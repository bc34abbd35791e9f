#pragma once

#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/graph/op.hpp"

#include "graph/ops/windows.hpp"

/// A deformable convolution samples its input into columns, which a 1x1 convolution multiplies.
namespace lockstep::graph {

/// Where one tap of one window reads: between the pixel (top, left) and three neighbours. Corner k
/// is k / 2 rows down and k % 2 columns right.
struct alignas(16) Tap {
  static constexpr int kCorners = 4;
  /// As `top` and `left`, puts every corner outside the image.
  static constexpr std::int16_t kOutside = -2;

  std::int16_t top;
  std::int16_t left;
  /// From the first corner, in [0, 1].
  float down;
  float right;
  float mask;

  LOCKSTEP_HD float weight(int corner) const {
    return mask * ((corner / 2 == 1 ? down : 1 - down) * (corner % 2 == 1 ? right : 1 - right));
  }
};

/// Taps are numbered by sample, window and place in the kernel, which makes them the rows of the
/// columns as a matrix with the input's channels across.
struct Sampling {
  Pooling windows;

  LOCKSTEP_HD unsigned taps_per_window() const { return windows.down.size * windows.across.size; }
  LOCKSTEP_HD unsigned taps_per_sample() const {
    return taps_per_window() * windows.out.height * windows.out.width;
  }

  /// Among the offsets' channels, the place of tap `row`'s move down and that of its mask logit.
  struct Channels {
    Index move;
    Index logit;
  };
  LOCKSTEP_HD Channels channels_of(Index row) const {
    const Index taps = taps_per_window();
    const Index place = static_cast<unsigned>(row) % taps_per_window();
    const Index first = 3 * (row - place);
    return {first + 2 * place, first + 2 * taps + place};
  }

  /// The channels from `c` of a corner of tap `row`; zeros outside the image.
  template <int W, class T>
  LOCKSTEP_HD device::Pack<W> corner_of(const T* x, Index row, const Tap& tap, int corner,
                                        Index c) const {
    const int i = tap.top + corner / 2;
    const int j = tap.left + corner % 2;
    if (i < 0 || i >= windows.in.height || j < 0 || j >= windows.in.width) return device::Pack<W>{};
    const Index sample = static_cast<unsigned>(row) / taps_per_sample();
    return device::load<W>(x + windows.in.row(sample, i, j) * windows.channels + c);
  }
};

/// For the node that takes the input and the offsets, and gives the columns and the taps.
void derive_sampling(Backward& backward, const Sampling& sampling);

}  // namespace lockstep::graph
