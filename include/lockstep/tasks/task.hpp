#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep {
namespace config {
class Recipe;
struct Key;
}  // namespace config
namespace data {
class Dataset;
class Feed;
}  // namespace data
namespace graph {
class Graph;
struct Output;
}  // namespace graph
}  // namespace lockstep

namespace lockstep::tasks {

class Evaluator;

/// Fractions, by name.
using Metrics = std::map<std::string, double>;

/// What a task needs to know of its data to build its model.
struct Problem {
  /// The classes that the model tells apart: from the checkpoint when a model is only evaluated.
  Index classes = 0;
  /// Null for `bench` without data.
  const data::Dataset* dataset = nullptr;
};

/// A kind of model with its losses, input and metrics. The loops know a task by this alone.
class Task {
 public:
  virtual ~Task() = default;

  /// Builds the forward pass of a training step. The loss is the sum of the named terms.
  virtual std::vector<graph::Output> build_losses(graph::Graph& graph) const = 0;
  /// Builds the forward pass of evaluation.
  virtual std::vector<graph::Output> build_predictions(graph::Graph& graph) const = 0;

  /// Fills the inputs of build_losses; with noise, when there is no dataset. Throws BadInput if the
  /// dataset cannot be trained on.
  virtual std::unique_ptr<data::Feed> training_feed() const = 0;

  /// Throws BadInput if `evaluate` could not work, so that this is known before training.
  virtual void check_evaluation() const = 0;
  /// Collective. All ranks get the same figures.
  virtual Metrics evaluate(Evaluator& evaluator) const = 0;
  /// Higher is better. Decides which checkpoint is the best.
  virtual double score(const Metrics& metrics) const = 0;

  /// The name in this model of a tensor of a pretrained ImageNet file, or empty for one that the
  /// model has no use for.
  virtual std::string pretrained_name(const std::string& name) const = 0;
  /// Whether this model's tensor `name` may start afresh when a weights file has none of its shape.
  virtual bool is_head(const std::string& name) const = 0;
};

std::vector<std::string> task_names();

/// The recipe keys of task `name`: its model, input, losses and optimiser. Throws BadInput for an
/// unknown task.
std::vector<config::Key> task_keys(const std::string& name);

/// The task that the recipe names. `recipe` and the dataset must outlive it.
std::unique_ptr<Task> make_task(const config::Recipe& recipe, const Problem& problem);

/// The class count of the task's usual dataset, for `bench` without data.
Index typical_classes(const std::string& name);

}  // namespace lockstep::tasks
