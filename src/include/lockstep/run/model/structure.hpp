#pragma once

#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/store/checkpoint.hpp"

// A structure is the values of the keys that bind weights; see config::Binding.
namespace lockstep::run {

/// Before each key of a structure, in the metadata of an exported weights file.
inline constexpr std::string_view kStructurePrefix = "recipe.";

/// The recipe's settings of structure, by key, as `--set` takes them.
store::Facts structure_of(const config::Recipe& recipe);

/// Of two values as `--set` takes them. Peers keep colours as floats from 0 to 255, so numbers need
/// agree only nearly.
bool same_setting(const std::string& key, const std::string& ours, const std::string& theirs);

/// Throws BadInput if the recipe departs from the structure that some weights were `trained` with.
/// Fine-tuning may depart from what it can learn anew, and gets a sentence for each such setting.
/// That is all of them if the weights are `only_backbone`.
std::vector<std::string> require_structure(const config::Recipe& recipe,
                                           const store::Facts& trained, bool fine_tuning,
                                           bool only_backbone);

}  // namespace lockstep::run
