#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The recipes that come with the program, wherever it has been built, installed or moved.

namespace lockstep::run {

/// Empty if the program has been parted from it.
std::filesystem::path recipe_folder();

/// Such as `reid/small`, sorted.
std::vector<std::string> shipped_recipes();

/// The file `name` if there is one, and else the shipped recipe of that name, with or without
/// `inputs/` and `.yaml`. Throws BadInput, listing the recipes, if there is neither.
std::filesystem::path find_recipe(const std::filesystem::path& name);

}  // namespace lockstep::run
