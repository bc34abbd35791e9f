#pragma once

#include <optional>
#include <string>

#include "lockstep/base/shape.hpp"
#include "lockstep/config/recipe.hpp"

namespace lockstep::run {

/// The arguments of nn::blend_average.
struct Blend {
  double share = 0;
  double growth = 0;
};

/// How a recipe averages its weights: by `ema.*`, by `swa.*`, or not at all.
class Averaging {
 public:
  explicit Averaging(const config::Recipe& recipe);

  bool enabled() const { return decay_ || start_; }
  /// EMA's average is the model throughout; SWA's only once training is over.
  bool shown_throughout() const { return decay_ && !end_; }
  /// The step after which the average replaces the weights in training. It is then never shown.
  std::optional<Index> end() const { return end_; }

  /// What to do after `step`, from 1, to an average of `count` earlier models.
  std::optional<Blend> blend_after(Index step, Index count) const;

 private:
  std::optional<double> decay_;
  std::string ramp_;
  double ramp_steps_;
  Index first_ = 1;
  std::optional<Index> end_;
  std::optional<Index> start_;
  Index period_;
};

}  // namespace lockstep::run
