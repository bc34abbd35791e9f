#include "lockstep/run/averaging.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::run {
namespace {

constexpr double kRampSteps = 2000;

/// Paddle's sum starts at zero, and is read out divided by 1 - decay^count. What is kept here is
/// that quotient.
Blend paddle_blend(double most, double count) {
  const auto decay = [&](double t) { return std::min(most, (1 + t) / (10 + t)); };
  const double divisor = 1 - std::pow(decay(count), count + 1);
  const double kept = decay(count) * (1 - std::pow(decay(count - 1), count)) / divisor;
  const double share = (1 - decay(count)) / divisor;
  return {share, kept + share - 1};
}

}  // namespace

Averaging::Averaging(const config::Recipe& recipe)
    : paddle_(recipe.text("ema.ramp") == "paddle"), period_(recipe.integer("swa.period")) {
  if (recipe.has("ema.decay") && recipe.number("ema.decay") > 0) {
    decay_ = recipe.number("ema.decay");
  }
  if (recipe.has("swa.start")) start_ = recipe.integer("swa.start");
}

std::optional<Blend> Averaging::blend_after(Index step, Index count) const {
  if (!enabled() || (start_ && (step <= *start_ || (step - *start_) % period_ != 0))) return {};
  const auto earlier = static_cast<double>(count);
  if (!decay_ || count == 0) return Blend{1 / (earlier + 1)};
  if (paddle_) return paddle_blend(*decay_, earlier);
  return Blend{1 + *decay_ * std::expm1(-(earlier + 1) / kRampSteps)};
}

}  // namespace lockstep::run
