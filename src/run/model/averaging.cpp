#include "run/model/averaging.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"

namespace lockstep::run {
namespace {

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
    : ramp_(recipe.text("ema.ramp")),
      ramp_steps_(recipe.number("ema.ramp_steps")),
      period_(recipe.integer("swa.period")) {
  if (recipe.has("ema.decay") && recipe.number("ema.decay") > 0) {
    decay_ = recipe.number("ema.decay");
    first_ = recipe.integer("ema.start");
    if (recipe.has("ema.end")) end_ = recipe.integer("ema.end");
  }
  if (end_ && *end_ <= first_) {
    throw BadInput("{}: ema.end is {}, but must come after ema.start, which is {}.",
                   recipe.origin("ema.end"), *end_, first_);
  }
  if (recipe.has("swa.start")) start_ = recipe.integer("swa.start");
}

std::optional<Blend> Averaging::blend_after(Index step, Index count) const {
  if (!enabled() || (start_ && (step <= *start_ || (step - *start_) % period_ != 0))) return {};
  if (step < first_ || (end_ && step >= *end_)) return {};
  const auto earlier = static_cast<double>(count);
  if (!decay_ || count == 0) return Blend{1 / (earlier + 1)};
  if (ramp_ == "paddle") return paddle_blend(*decay_, earlier);
  if (ramp_ == "none") return Blend{1 - *decay_};
  return Blend{1 + *decay_ * std::expm1(-(earlier + 1) / ramp_steps_)};
}

}  // namespace lockstep::run
