#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/augmentation.hpp"

namespace lockstep::tasks {

inline constexpr double kLargestSide = 8192;

/// The `augment` keys of tasks with one label an image.
std::vector<config::Key> augmentation_keys();
/// Those of mixup and CutMix, for a task whose loss mixes the labels too.
std::vector<config::Key> mixing_keys();

/// The value of a key that holds a height and a width.
std::optional<data::ImageSize> image_size(const config::Recipe& recipe, std::string_view key);

/// What the `augment` and `image` keys say. Throws BadInput if that makes no sense.
data::TrainingOptions training_options(const config::Recipe& recipe);

}  // namespace lockstep::tasks
