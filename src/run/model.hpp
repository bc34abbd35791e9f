#pragma once

#include <filesystem>
#include <memory>

#include "lockstep/run/recipe_file.hpp"

#include "run/session.hpp"

namespace lockstep::run {

/// What a command's MODEL names: a run, a checkpoint, or a recipe with `model.weights`.
struct NamedModel {
  RecipeFile file;
  /// Whether it is a run or a checkpoint.
  bool trained = false;
  /// Then that, on rank 0, with the tensors of the model alone.
  Checkpoint checkpoint;
};

/// Collective.
NamedModel read_model(const Job& job, const std::filesystem::path& model);

/// A model on this rank's device, ready to be evaluated on the job's data.
struct LoadedModel {
  /// Collective. `model` must outlive it, and gives up its tensors. `lanes` replace the recipe's.
  explicit LoadedModel(NamedModel& model, const std::optional<comm::Lanes>& lanes = std::nullopt);

  Hardware hardware;
  data::Dataset dataset;
  Index classes;
  std::unique_ptr<tasks::Task> task;
  std::unique_ptr<Trainer> trainer;
};

}  // namespace lockstep::run
