#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The recipes that come with the program, wherever it has been built, installed or moved.

namespace lockstep::run {

/// For the library within another program: takes the recipes that come with `program`. Call it
/// before other threads use the library.
void use_recipes_of(const std::filesystem::path& program);

/// The folder of the shipped recipes; empty if the program has been moved away from it.
std::filesystem::path recipe_folder();

/// Such as `reid/small`, sorted.
std::vector<std::string> shipped_recipes();

/// The file `name` if there is one, and else the shipped recipe of that name, with or without
/// `inputs/` and `.yaml`. Throws BadInput, listing the recipes, if there is neither.
std::filesystem::path find_recipe(const std::filesystem::path& name);

}  // namespace lockstep::run
