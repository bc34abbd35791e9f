#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/run/job.hpp"

namespace lockstep::run {

/// What a command does with its RECIPE. A `trial` (plan, bench, doctor) and `inference` (predict,
/// export) can do without data.
enum class Use { training, evaluation, trial, inference };

/// A RECIPE, which is ours or a peer's config.
struct RecipeFile {
  /// In our keys. A file in `model.weights` has its absolute path.
  config::Recipe recipe;
  /// The command's job, with the config's dataset if --data names none.
  Job job;
  /// The config's folder for output; empty if it names none.
  std::filesystem::path out;
  /// What was made of a peer's keys, and taken from the weights' config.
  std::vector<std::string> notes;
};

/// `file` may name a recipe that comes with the program, such as `reid/small`.
/// Collective; only rank 0 reads files. Throws BadInput if the command needs data and has none.
/// A job that resumes what it finds names its `run`, which is empty for the config's own folder.
RecipeFile read_recipe(const Job& job, const std::filesystem::path& file, Use use,
                       const std::optional<std::filesystem::path>& run = {});
/// As `read_recipe`, and logs the notes.
RecipeFile open_recipe(const Job& job, const std::filesystem::path& file, Use use,
                       const std::optional<std::filesystem::path>& run = {});

}  // namespace lockstep::run
