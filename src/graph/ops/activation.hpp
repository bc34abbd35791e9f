#pragma once

#include <optional>

#include "lockstep/device/kernels/math.hpp"
#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/device/kernels/rectifier.hpp"
#include "lockstep/graph/ops.hpp"

/// The activations' arithmetic, for their op and for the kernels that absorb it.
namespace lockstep::graph {
namespace formula {

struct Relu {
  LOCKSTEP_HD static float value(float x) { return device::rectify(x); }
  LOCKSTEP_HD static float gradient(float dy, float x) { return device::rectify_gradient(dy, x); }
};

struct Leaky {
  LOCKSTEP_HD static float value(float x) { return x > 0 ? x : 0.1F * x; }
  LOCKSTEP_HD static float gradient(float dy, float x) { return x > 0 ? dy : 0.1F * dy; }
};

/// With n = e^x (e^x + 2), tanh(log(1 + e^x)) is n / (n + 2).
struct Mish {
  /// From this x on, n / (n + 2) rounds to 1.
  static constexpr float kSaturated = 20;

  LOCKSTEP_HD static float value(float x) {
    const float e = device::exp(x > kSaturated ? kSaturated : x);
    const float n = e * (e + 2);
    return x * (n / (n + 2));
  }
  LOCKSTEP_HD static float gradient(float dy, float x) {
    const float capped = x > kSaturated ? kSaturated : x;
    const float e = device::exp(capped);
    const float n = e * (e + 2);
    const float inverse = 1 / (n + 2);
    return dy * (fmaf(4 * capped, e * (e + 1) * inverse, n) * inverse);
  }
};

struct HardSwish {
  LOCKSTEP_HD static float value(float x) {
    return x * device::clamp(fmaf(x, 1.0F / 6, 0.5F), 0, 1);
  }
  LOCKSTEP_HD static float gradient(float dy, float x) {
    const float upper = x < 3 ? dy * fmaf(x, 1.0F / 3, 0.5F) : dy;
    return x > -3 ? upper : 0.0F;
  }
};

struct HardSigmoid {
  LOCKSTEP_HD static float value(float x) { return device::clamp(fmaf(x, 0.2F, 0.5F), 0, 1); }
  LOCKSTEP_HD static float gradient(float dy, float x) {
    return fabsf(x) < 2.5F ? 0.2F * dy : 0.0F;
  }
};

struct Sigmoid {
  LOCKSTEP_HD static float value(float x) { return device::sigmoid(x); }
  LOCKSTEP_HD static float gradient(float dy, float x) {
    // On the side where 1 - s does not cancel.
    const float s = device::sigmoid(-fabsf(x));
    return dy * (s * (1 - s));
  }
};

struct Swish {
  LOCKSTEP_HD static float value(float x) { return x * device::sigmoid(x); }
  LOCKSTEP_HD static float gradient(float dy, float x) {
    const float s = device::sigmoid(x);
    return dy * (s * fmaf(x, 1 - s, 1));
  }
};

/// The normal distribution's tail is its density times a polynomial in 1 / (1 + |x| / 4), fitted to
/// within 3e-8.
struct Gelu {
  struct Normal {
    float distribution;
    float density;
  };

  LOCKSTEP_HD static Normal normal_at(float x) {
    // Beyond this the tail is below 1e-22, and what follows from it would be subnormal.
    const float distance = device::clamp(fabsf(x), 0, 10);
    const float t = 1 / fmaf(distance, 0.25F, 1);
    float series = fmaf(t, -0.0935800523F, 0.350386173F);
    series = fmaf(t, series, -0.282832712F);
    series = fmaf(t, series, 0.295969516F);
    series = fmaf(t, series, 0.017308984F);
    series = fmaf(t, series, 0.114120908F);
    series = fmaf(t, series, 0.0986271948F);
    const float bell = distance < 10 ? device::exp(-0.5F * distance * distance) : 0.0F;
    const float tail = bell * t * series;
    return {x < 0 ? tail : 1 - tail, 0.398942280F * bell};
  }
  LOCKSTEP_HD static float value(float x) { return x * normal_at(x).distribution; }
  LOCKSTEP_HD static float gradient(float dy, float x) {
    const Normal normal = normal_at(x);
    return dy * fmaf(x, normal.density, normal.distribution);
  }
};

}  // namespace formula

/// Any activation, chosen when the kernel runs, with the interface of device::Rectifier.
struct Activator {
  static constexpr bool kOnlyPicks = false;
  Activation kind;

  LOCKSTEP_HD bool linear() const { return kind == Activation::linear; }

  template <int W>
  LOCKSTEP_HD device::Pack<W> value(const device::Pack<W>& x) const {
    return choose<false>(x, x);
  }
  /// The gradient at `x`, given that of the value. For ReLU and leaky, the value may stand for `x`.
  template <int W>
  LOCKSTEP_HD device::Pack<W> gradient(const device::Pack<W>& dy, const device::Pack<W>& x) const {
    return choose<true>(dy, x);
  }

 private:
  template <bool Backward, int W>
  LOCKSTEP_HD device::Pack<W> choose(const device::Pack<W>& first, const device::Pack<W>& x) const {
    if (kind == Activation::relu) return each<formula::Relu, Backward>(first, x);
    if (kind == Activation::leaky) return each<formula::Leaky, Backward>(first, x);
    if (kind == Activation::mish) return each<formula::Mish, Backward>(first, x);
    if (kind == Activation::hard_swish) return each<formula::HardSwish, Backward>(first, x);
    if (kind == Activation::hard_sigmoid) return each<formula::HardSigmoid, Backward>(first, x);
    if (kind == Activation::sigmoid) return each<formula::Sigmoid, Backward>(first, x);
    if (kind == Activation::swish) return each<formula::Swish, Backward>(first, x);
    if (kind == Activation::gelu) return each<formula::Gelu, Backward>(first, x);
    return first;
  }

  /// A loop and not `generate`: GCC would not inline, and so not vectorise, a lambda this long.
  template <class Formula, bool Backward, int W>
  LOCKSTEP_HD static device::Pack<W> each(const device::Pack<W>& dy, const device::Pack<W>& x) {
    device::Pack<W> result;
    LOCKSTEP_SIMD
    for (int k = 0; k < W; ++k) {
      result[k] = Backward ? Formula::gradient(dy[k], x[k]) : Formula::value(x[k]);
    }
    return result;
  }
};

/// What `op` applies, if it is an activation.
std::optional<Activation> activation_of(const Op& op);

}  // namespace lockstep::graph
