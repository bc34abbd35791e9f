#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"

// A description is what weights say of their own model, in a recipe's keys: the backbone with its
// structure, and how images are resized and normalised.
namespace lockstep::run {

/// In the metadata of an exported weights file.
inline constexpr const char* kDescriptionKey = "description";

/// The recipe's task and description, as YAML.
std::string description_of(const config::Recipe& recipe);

struct DescriptionRequest {
  /// As `locate_weights` gives it.
  std::string weights;
  /// The run that the job will resume, if this folder holds one. Its description then stands in
  /// for that of the weights, which may be out of reach.
  std::filesystem::path run;
  /// Whether the job can do without the weights themselves.
  bool trial = false;
};

/// Adds to `settings` what the weights say and neither they nor `overrides` do, and returns
/// sentences for the log. Throws BadInput if the two contradict each other. It may download a
/// config, so call it on one rank.
std::vector<std::string> add_description(const DescriptionRequest& request,
                                         config::Settings& settings,
                                         const config::Settings& overrides);

}  // namespace lockstep::run
