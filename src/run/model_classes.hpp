#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/run/recipe_file.hpp"

namespace lockstep::run {

struct Classes {
  std::vector<std::string> names;
  /// As Dataset::class_ids: JSON text, or empty.
  std::vector<std::string> ids;
};

/// The classes of a recipe's `model.weights`, which `file` was read from `path`, when there is no
/// dataset to ask. The weights give their number. Their names are the lines of `data.class_list`,
/// those that the weights record, the lines of a .names file beside the weights or the recipe, or
/// else their numbers. Not collective.
Classes classes_of_weights(const RecipeFile& file, const std::filesystem::path& path);

/// A sentence, if the recipe's `model.weights`, or the .names file named after them, have the
/// classes `names` in another order, so that their outputs would be taken for the wrong ones.
/// Otherwise empty. Not collective.
std::string misordered_classes(const config::Recipe& recipe, const std::vector<std::string>& names,
                               Log& log);

}  // namespace lockstep::run
