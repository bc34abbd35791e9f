#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/comm/world.hpp"
#include "lockstep/config/recipe.hpp"

namespace lockstep::run {

/// The keys of every recipe.
std::vector<config::Key> common_keys();

/// Resolves against the common keys and those of the task that the settings name.
config::Recipe resolve_recipe(const config::Settings& settings,
                              const config::Settings& overrides = {});

/// From YAML text, which `source` names in messages, and `KEY=VALUE` overrides.
config::Recipe parse_recipe(const std::string& yaml, const std::string& source,
                            const std::vector<std::string>& overrides = {});

/// Collective; only rank 0 reads the file. A file in `model.weights` gets its absolute path.
config::Recipe load_recipe(comm::World& world, const std::filesystem::path& file,
                           const std::vector<std::string>& overrides);

}  // namespace lockstep::run
