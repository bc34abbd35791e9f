#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/base/tensor.hpp"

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
class Exporter;
class Illustrator;
class Predictor;

/// Fractions, by name.
using Metrics = std::map<std::string, double>;

/// What a task needs to know of its data to build its model.
struct Problem {
  /// The classes that the model tells apart: from the checkpoint when a model is only evaluated.
  Index classes = 0;
  /// Null for `bench` without data.
  const data::Dataset* dataset = nullptr;
};

/// A weights file's tensors under a model's own names, in PyTorch's order.
struct Pretrained {
  NamedTensors tensors;
  /// Whether the model's tensor `name` may start afresh when there is none of its shape.
  std::function<bool(const std::string& name)> optional;
  /// Sentences for the user.
  std::vector<std::string> notes;
  /// Values of recipe keys that the program which wrote the file implies, as `--set` takes them.
  std::map<std::string, std::string> structure;
  /// Whether the file has nothing of the layers above the backbone.
  bool only_backbone = false;
};

/// How classes lie along the first dimension of each tensor that grows with their number. It has
/// equal groups of rows, such as one for each anchor, and each ends with a row for each class.
struct ClassLayout {
  /// For each group, the rows that come before all groups.
  Index leading = 0;
  /// The rows that a group starts with.
  Index shared = 0;
  /// Whether one class wins, so that leaving out some would raise the scores of the others.
  bool exclusive = false;
  /// Whether the classes are identities, which only training tells apart.
  bool identities = false;
};

/// Evaluation cuts a split into chunks of `samples`, each of `lanes`, whatever the recipe's batch.
struct ChunkShape {
  Index samples = 64;
  /// A power of two.
  Index lanes = 8;
};

/// A kind of model with its losses, input and metrics. The loops know a task by this alone.
class Task {
 public:
  virtual ~Task() = default;

  /// The number of input sizes in training. Each has a plan, and all have the same variables. The
  /// last needs the most memory.
  virtual Index sizes() const { return 1; }
  /// The index of the input size that the training feed gives at `step`, which counts from 0.
  virtual Index size_at(Index /*step*/) const { return 0; }

  /// Builds the forward pass of a training step at the input size of index `size`. The loss is the
  /// sum of the named terms.
  virtual std::vector<graph::Output> build_losses(graph::Graph& graph, Index size) const = 0;
  /// Builds the forward pass of evaluation.
  virtual std::vector<graph::Output> build_predictions(graph::Graph& graph) const = 0;

  virtual ChunkShape chunk() const { return {}; }

  /// Fills the inputs of build_losses; with noise, when there is no dataset. Throws BadInput if the
  /// dataset cannot be trained on.
  virtual std::unique_ptr<data::Feed> training_feed() const = 0;
  /// How many of the training images the training feed never draws. An epoch is of the others.
  virtual Index unused_images() const { return 0; }

  /// Throws BadInput if `evaluate` could not work, so that this is known before training.
  virtual void check_evaluation() const = 0;
  /// Collective. All ranks get the same figures.
  virtual Metrics evaluate(Evaluator& evaluator) const = 0;
  /// Higher is better. Decides which checkpoint is the best.
  virtual double score(const Metrics& metrics) const = 0;

  /// Takes up the tensors of a weights file: a whole model, ours or a peer's, or a backbone. Unless
  /// this is overridden, the file must hold the whole model under its own names.
  virtual Pretrained map_weights(NamedTensors weights) const {
    return {std::move(weights), [](const std::string& /*name*/) { return false; }};
  }
  /// Gives names and shapes to a file's tensors that come without them, keeping the file's class
  /// count.
  virtual NamedTensors unpack_weights(NamedTensors weights) const { return weights; }
  /// The values that the model itself gives to keys that bind weights, as `--set` takes them.
  virtual std::map<std::string, std::string> implied_structure() const { return {}; }
  virtual ClassLayout class_layout() const { return {}; }
  /// The batch-norm scales that `sparsity.strength` drives to zero, by name.
  virtual std::vector<std::string> sparse_scales() const { return {}; }
  /// Sentences for the start of a run, on what the task made of the recipe and the data.
  virtual std::vector<std::string> notes() const { return {}; }

  /// Runs the model on images without labels; null if the task cannot. The task must outlive it.
  virtual std::shared_ptr<const Predictor> predictor() const { return nullptr; }
  /// Says how to run the model elsewhere; null if the task cannot. The task must outlive it.
  virtual std::shared_ptr<const Exporter> exporter() const { return nullptr; }
  /// Draws the pictures of a report; null if the task has none. The task must outlive it.
  virtual std::shared_ptr<const Illustrator> illustrator() const { return nullptr; }
};

std::vector<std::string> task_names();

/// The recipe keys of task `name`: its input, heads, losses and optimiser; see model_keys.hpp for
/// the rest. Throws BadInput for an unknown task.
std::vector<config::Key> task_keys(const std::string& name);

/// By key, the defaults that take the place of task `name`'s own when a model starts from no
/// weights.
std::map<std::string, std::string> defaults_without_weights(const std::string& name);

/// The task that the recipe names. `recipe` and the dataset must outlive it.
std::unique_ptr<Task> make_task(const config::Recipe& recipe, const Problem& problem);

/// The recipe's length in steps, with `images` to train on. Throws BadInput if it has none.
Index training_steps(const config::Recipe& recipe, Index images);

/// The class count of the task's usual dataset, for `bench` without data.
Index typical_classes(const std::string& name);

}  // namespace lockstep::tasks
