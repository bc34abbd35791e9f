#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/config/dependence.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/nn/prepare_images.hpp"

#include "tasks/text/augmentation.hpp"
#include "tasks/text/detection.hpp"
#include "tasks/text/network.hpp"
#include "tasks/text/ops/loss.hpp"
#include "tasks/text/sizes.hpp"
#include "tasks/text/targets.hpp"

namespace lockstep::tasks::text {

/// What a recipe says.
struct Options {
  std::uint64_t seed = 0;
  Index batch = 0;
  nn::PixelStatistics statistics;
  /// Whether the model sees blue first.
  bool bgr = false;
  AugmentOptions augment;
  TargetOptions targets;
  NetworkOptions network;
  LossOptions loss;
  SizeRule sizes;
  DetectionOptions detection;
};

std::vector<config::Key> keys();
std::vector<config::Dependence> dependences(const config::Conditions& when);
/// Throws BadInput for values that do not fit together. `recipe` must outlive the result.
Options read_options(const config::Recipe& recipe);

}  // namespace lockstep::tasks::text
