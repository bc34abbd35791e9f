#pragma once

#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/store/checkpoint.hpp"

// Settings that change what weights compute without changing the shape of any, so that loading
// cannot notice a wrong one.
namespace lockstep::run {

/// Before each key of a structure, in the metadata of an exported weights file.
inline constexpr std::string_view kStructurePrefix = "recipe.";

/// Those of the recipe, by key, as `--set` takes them.
store::Facts structure_of(const config::Recipe& recipe);

/// Throws BadInput if the recipe departs from the structure that some weights were `trained` with.
/// Fine-tuning may depart from what it can learn anew, and gets a sentence for each such setting.
std::vector<std::string> require_structure(const config::Recipe& recipe,
                                           const store::Facts& trained, bool fine_tuning);

}  // namespace lockstep::run
