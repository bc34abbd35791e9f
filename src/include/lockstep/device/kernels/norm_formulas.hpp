#pragma once

#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/rectifier.hpp"
#include "lockstep/device/norm.hpp"

/// The arithmetic of each NormPass, as functors for map_channels and sum_chunks. A convolution that
/// does a pass on its way uses the same ones. Values are rounded to T wherever separate ops would
/// have stored them. `Activator` is Rectifier, or a type like it.
namespace lockstep::device {

/// The norm of W neighbouring channels.
template <int W>
struct ChannelNorm {
  Pack<W> mean;
  Pack<W> gain;

  LOCKSTEP_HD static ChannelNorm of(const float* statistics, Index channels, Index c) {
    const auto row = [&](StatisticsRow which) {
      return load<W>(statistics + static_cast<Index>(which) * channels + c);
    };
    return {row(StatisticsRow::mean), row(StatisticsRow::gain)};
  }
  LOCKSTEP_HD Pack<W> centred(const Pack<W>& x) const {
    return generate<W>([&](int k) { return x[k] - mean[k]; });
  }
  /// Before it is rounded.
  LOCKSTEP_HD Pack<W> output(const Pack<W>& centred_x, const Pack<W>& shift) const {
    return generate<W>([&](int k) { return fmaf(centred_x[k], gain[k], shift[k]); });
  }
};

/// What the formulas with an activation share.
template <class T, class Activator>
struct NormFormula {
  using Element = T;
  static constexpr int kInFlight = Activator::kOnlyPicks ? 4 : 1;

  NormOperands on;
  Activator activator;

  LOCKSTEP_HD static const T* typed(const void* address) { return static_cast<const T*>(address); }
  LOCKSTEP_HD T* result() const { return static_cast<T*>(on.result); }

  /// g. The activation's input is made again from x, which is read anyway.
  template <int W>
  LOCKSTEP_HD Pack<W> before_activation(const Pack<W>& dy, const Pack<W>& output) const {
    const Pack<W> g = activator.gradient(dy, rounded<T>(output));
    return Activator::kOnlyPicks ? g : rounded<T>(g);
  }
};

/// The sums are taken around the chunk's first row, so that a large mean does not cancel.
template <class T>
struct NormMoments {
  using Element = T;
  static constexpr int kInFlight = 8;
  struct Nothing {};

  const T* x;

  LOCKSTEP_HD const T* source() const { return x; }
  template <int W>
  LOCKSTEP_HD static Pack<W> constants(Index /*c*/, const Pack<W>& first_row) {
    return first_row;
  }
  template <int W>
  LOCKSTEP_HD static Nothing others(Index /*i*/) {
    return {};
  }
  template <int W>
  LOCKSTEP_HD static Array<Pack<W>, 2> terms(const Pack<W>& first_row, Index /*i*/,
                                             const Pack<W>& value, Nothing /*none*/) {
    const auto offset = generate<W>([&](int k) { return value[k] - first_row[k]; });
    return {{offset, generate<W>([&](int k) { return offset[k] * offset[k]; })}};
  }
  /// The mean and M2, from the sums of offsets from `centre` and of their squares.
  LOCKSTEP_HD static Pack<2> finished(const Pack<2>& sums, Index rows, float centre) {
    const float mean_offset = sums[0] / static_cast<float>(rows);
    const float m2 = fmaf(-mean_offset, sums[0], sums[1]);
    return {{centre + mean_offset, m2 < 0 ? 0.0F : m2}};
  }
};

template <class T, class Activator>
struct NormOutput : NormFormula<T, Activator> {
  using NormFormula<T, Activator>::on;

  template <int W>
  struct Constants {
    ChannelNorm<W> norm;
    Pack<W> shift;
    Index c;
  };

  LOCKSTEP_HD const T* first() const { return this->typed(on.x); }
  LOCKSTEP_HD const T* second() const { return this->typed(on.residual); }

  template <int W>
  LOCKSTEP_HD Constants<W> constants(Index c) const {
    return {ChannelNorm<W>::of(on.statistics, on.channels, c), load<W>(on.shift + c), c};
  }

  template <int W>
  LOCKSTEP_HD Pack<W> activated(const Pack<W>& y) const {
    return this->activator.linear() ? y : this->activator.value(rounded<T>(y));
  }

  /// The value where there is no residual.
  template <int W>
  LOCKSTEP_HD Pack<W> alone(const Constants<W>& own, const Pack<W>& x) const {
    return activated(own.norm.output(own.norm.centred(x), own.shift));
  }

  template <int W>
  LOCKSTEP_HD Pack<W> value(const Constants<W>& own, const Pack<W>& x, Pack<W> residual) const {
    Pack<W> y = own.norm.output(own.norm.centred(x), own.shift);
    // Few layers have this norm, so the others keep no registers for it.
    if (on.residual_statistics != nullptr) {
      const auto norm = ChannelNorm<W>::of(on.residual_statistics, on.channels, own.c);
      residual =
          rounded<T>(norm.output(norm.centred(residual), load<W>(on.residual_shift + own.c)));
    }
    if (on.residual != nullptr) y = rounded<T>(y) + residual;
    return activated(y);
  }

  template <int W>
  LOCKSTEP_HD void keep(Index i, const Pack<W>& y) const {
    store(this->result() + i, y);
    if (W != kWide || on.signs == nullptr) return;
    unsigned bits = 0;
    LOCKSTEP_UNROLL
    for (int k = 0; k < W; ++k) bits |= (y[k] > 0 ? 1U : 0U) << k;
    on.signs[static_cast<std::uint64_t>(i) / W] = static_cast<std::uint8_t>(bits);
  }
};

template <class T, class Activator>
struct NormGradientSums : NormFormula<T, Activator> {
  using NormFormula<T, Activator>::on;

  template <int W>
  struct Constants {
    ChannelNorm<W> norm;
    Pack<W> shift;
  };
  template <int W>
  struct Others {
    Fetched<T, W> x;
    Fetched<T, W> second_dy;
    Fetched<T, 1> y;
    unsigned signs;
  };

  LOCKSTEP_HD const T* source() const { return this->typed(on.dy); }

  template <int W>
  LOCKSTEP_HD Constants<W> constants(Index c, const Pack<W>& /*first_row*/) const {
    return {ChannelNorm<W>::of(on.statistics, on.channels, c), load<W>(on.shift + c)};
  }

  template <int W>
  LOCKSTEP_HD Others<W> others(Index i) const {
    Others<W> from{fetch<W>(this->typed(on.x) + i)};
    if (on.second_dy != nullptr) from.second_dy = fetch<W>(this->typed(on.second_dy) + i);
    if (W == kWide && on.signs != nullptr) from.signs = on.signs[static_cast<std::uint64_t>(i) / W];
    if (W == 1 && on.y != nullptr) from.y = fetch<1>(this->typed(on.y) + i);
    return from;
  }

  template <int W>
  LOCKSTEP_HD Array<Pack<W>, 2> terms(const Constants<W>& own, Index i, Pack<W> g,
                                      const Others<W>& from) const {
    const Pack<W> centred = own.norm.centred(from.x.unpack());
    if (on.second_dy != nullptr) g = rounded<T>(g + from.second_dy.unpack());
    if (W == kWide ? on.signs != nullptr : on.y != nullptr) {
      const unsigned signs = W == kWide ? from.signs : unsigned{from.y.unpack()[0] > 0};
      g = generate<W>([&](int k) { return (signs >> k & 1U) != 0 ? g[k] : 0.0F; });
    } else if (!this->activator.linear()) {
      g = this->before_activation(g, own.norm.output(centred, own.shift));
    }
    if (on.result != nullptr) store(this->result() + i, g);
    return {{g, generate<W>([&](int k) { return g[k] * centred[k]; })}};
  }

  LOCKSTEP_HD static Pack<2> finished(const Pack<2>& sums, Index /*rows*/, float /*first_row*/) {
    return sums;
  }
};

/// The operands of the gradient's sums for the residual's norm, once g has been kept.
LOCKSTEP_HD NormOperands sums_of_residual(const NormOperands& on) {
  return {.channels = on.channels,
          .x = on.residual,
          .statistics = on.residual_statistics,
          .shift = on.residual_shift,
          .dy = on.result,
          .chunks = on.residual_chunks};
}

template <class T, class Activator>
struct NormInputGradient : NormFormula<T, Activator> {
  using NormFormula<T, Activator>::on;

  template <int W>
  struct Constants {
    ChannelNorm<W> norm;
    Pack<W> slope;
    Pack<W> offset;
    Index c;
  };

  LOCKSTEP_HD const T* first() const { return this->typed(on.dy); }
  LOCKSTEP_HD const T* second() const { return this->typed(on.x); }

  template <int W>
  LOCKSTEP_HD Constants<W> constants(Index c) const {
    const auto row = [&](Index which) {
      return on.correction == nullptr ? Pack<W>{}
                                      : load<W>(on.correction + which * on.channels + c);
    };
    return {ChannelNorm<W>::of(on.statistics, on.channels, c), row(0), row(1), c};
  }

  template <int W>
  LOCKSTEP_HD Pack<W> value(const Constants<W>& own, Pack<W> g, const Pack<W>& x) const {
    const Pack<W> centred = own.norm.centred(x);
    if (!this->activator.linear()) {
      g = this->before_activation(g, own.norm.output(centred, load<W>(on.shift + own.c)));
    }
    return generate<W>([&](int k) {
      return fmaf(own.norm.gain[k], g[k], fmaf(own.slope[k], centred[k], own.offset[k]));
    });
  }

  template <int W>
  LOCKSTEP_HD void keep(Index i, const Pack<W>& dx) const {
    store(this->result() + i, dx);
  }
};

}  // namespace lockstep::device
