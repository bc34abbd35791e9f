#pragma once

#include <filesystem>
#include <memory>

#include "lockstep/run/job/session.hpp"
#include "lockstep/run/model/model_classes.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"

namespace lockstep::run {

/// What a command's MODEL names: a run, a checkpoint, or a recipe with `model.weights`.
struct NamedModel {
  RecipeFile file;
  /// Whether MODEL is a run or a checkpoint.
  bool trained = false;
  /// If `trained`, the checkpoint, on rank 0 and with the tensors of the model alone.
  store::Checkpoint checkpoint;
  /// MODEL itself.
  std::filesystem::path path;
  /// Once the model is loaded, `weights.classes` are those that it came with, if it names any.
  Weights weights;

  /// The score from which to report predictions, if the model has one of its own, and the command
  /// sets no least score in the recipe. A recipe's weights must have been loaded.
  std::optional<double> threshold() const;
};

/// Collective. With Use::inference, a recipe needs no data.
NamedModel read_model(const Job& job, const std::filesystem::path& model,
                      Use use = Use::evaluation);

/// A model on this rank's device, ready to be evaluated on the job's data.
struct LoadedModel {
  /// Collective. `model` must outlive it, and gives up its tensors. With Use::training, it has the
  /// recipe's lanes, and the data as a run takes it.
  LoadedModel(NamedModel& model, Use use);

  Hardware hardware;
  data::Dataset dataset;
  /// The data's classes, matched by name. Those that only the model has follow, if they compete
  /// with them.
  std::vector<std::string> classes;
  std::unique_ptr<tasks::Task> task;
  std::unique_ptr<Trainer> trainer;
  /// On rank 0.
  store::TrainingImages training_images;
};

/// A model on this rank's device, whose task has no dataset.
struct StandaloneModel {
  /// Collective. `model` must outlive it, and gives up its tensors; `trainer->state()` has them.
  explicit StandaloneModel(NamedModel& model);

  Hardware hardware;
  /// The classes, on every rank. A checkpoint has its own. A recipe's are those of the job's data,
  /// unless the weights name more; without data they are `classes_of_weights`.
  Classes classes;
  std::unique_ptr<tasks::Task> task;
  std::unique_ptr<Trainer> trainer;
};

}  // namespace lockstep::run
