#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"

// The keys that say how raw data is read, and data that cannot honour them: shards that were packed
// otherwise, or a folder without the files that they name. Nothing here is collective.
namespace lockstep::run {

bool says_how_data_is_read(const std::string& key);

/// Throws BadInput if `data` cannot honour a key that says how raw data is read. A run that resumes
/// is not asked about the keys that it has `stored`, since the hash of its dataset vouches for
/// them.
void require_data_keys(const config::Recipe& recipe, const std::filesystem::path& data,
                       const config::Recipe* stored = nullptr);

/// The kind of file that a recipe came from, if it describes a dataset of its own.
enum class RecipeOrigin { checkpoint, peers_config };

/// Overrides, as `KEY=VALUE`, that clear the recipe's description of its own dataset where the
/// user's `data` has taken that dataset's place. They leave what the command line has set, and what
/// a config asks for beyond naming one dataset.
std::vector<std::string> overrides_for_other_data(const config::Recipe& recipe, RecipeOrigin bearer,
                                                  const std::filesystem::path& data);

/// The sentence that tells the user which keys `overrides_for_other_data` has cleared.
std::string describe_other_data(const std::vector<std::string>& overrides);

}  // namespace lockstep::run
