#pragma once

#include <filesystem>

#include "lockstep/run/model/weights.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"

namespace lockstep::run {

/// The classes of a recipe's `weights`, which `file` was read from `path`, when there is no dataset
/// to ask. The weights give their number. Their names are the lines of `data.class_list`, those
/// that the weights record, the lines of a .names file beside the weights or the recipe, or else
/// their numbers. Not collective.
Classes classes_of_weights(const RecipeFile& file, const std::filesystem::path& path,
                           const Weights& weights);

}  // namespace lockstep::run
