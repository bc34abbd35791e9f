#pragma once

#include <filesystem>

#include "lockstep/base/error.hpp"
#include "lockstep/importers/importer.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "cli/process.hpp"

namespace lockstep::testing {

/// What a peer's config comes to, with overrides of the peer's keys and of ours.
inline config::Recipe peer_recipe(const std::filesystem::path& path, const Words& theirs,
                                  const Words& ours = {}) {
  importers::ConfigFile file{.path = path};
  const importers::Importer* importer = importers::identify(file);
  if (importer == nullptr) throw Failure("{} is no peer's config", path.string());
  importers::ImportRequest request{
      .our_overrides = {config::parse_override("task=" + importer->task)}};
  for (const std::string& text : theirs)
    request.overrides.push_back(config::parse_assignment(text));
  for (const std::string& text : ours)
    request.our_overrides.push_back(config::parse_override(text));
  return run::resolve_recipe(importer->translate(file, request).settings, request.our_overrides);
}

}  // namespace lockstep::testing
