#pragma once

#include <memory>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/tasks/labelled_images.hpp"

namespace lockstep::tasks::reid {

/// The `data` and `sampler` keys.
std::vector<config::Key> input_keys();

void select_datasets(const config::Recipe& recipe, data::PackOptions& options);

std::unique_ptr<data::Feed> training_feed(const config::Recipe& recipe,
                                          const LabelledImages& images);

/// What a user should know of the `data` keys that the recipe sets.
std::vector<std::string> input_notes(const config::Recipe& recipe);

}  // namespace lockstep::tasks::reid
