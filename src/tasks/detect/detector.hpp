#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/tasks/detect/anchors.hpp"
#include "lockstep/tasks/exporter.hpp"
#include "lockstep/tasks/task.hpp"

#include "tasks/detect/inputs.hpp"

// The `detect` task owns data, evaluation, NMS and outputs. A family of models owns the rest: it
// implements Detector, describes itself in a Family, and has a line in families.cpp.

namespace lockstep::tasks::detect {

/// What every family builds on. All that it points to outlives the Detector.
struct Setup {
  const config::Recipe* recipe = nullptr;
  Index classes = 0;
  /// Null for `bench` without data, and when a dataset has nothing to train on.
  const data::Split* train = nullptr;
  /// `image.size`, at which the model is evaluated.
  data::ImageSize size;
  std::uint64_t seed = 0;
  nn::PixelStatistics statistics;

  /// The most truths in a sample that is made of `images` images: 4 with mosaic, 2 with mixup.
  /// It is what the data needs, at least 1, and no more than `augment.max_boxes`.
  Index capacity(Index images) const;
};

Setup setup_for(const config::Recipe& recipe, const Problem& problem);

/// A family's model, loss and training input. Functions that Task has too mean the same here.
class Detector {
 public:
  virtual ~Detector() = default;

  /// The input sizes of training; the last needs the most memory.
  virtual std::vector<data::ImageSize> sizes() const = 0;
  /// Indexes `sizes`. Thread-safe.
  virtual Index size_at(Index /*step*/) const { return 0; }
  /// The rows of a sample's truths: Setup::capacity of the images that it is made of.
  virtual Index capacity() const = 0;

  /// `images` is normalised, [N, height, width, 3], at one of `sizes`.
  virtual std::vector<graph::Output> build_losses(graph::Graph& graph, graph::Value images,
                                                  const TruthInputs& truths) const = 0;
  /// All that the model sees in `images`, before NMS: fp32 [N, candidates, 4 + classes]. A row is
  /// left, top, right and bottom, as fractions of the input and not clipped, and then each class's
  /// final score. Every number must be finite.
  virtual graph::Value build_candidates(graph::Graph& graph, graph::Value images) const = 0;

  /// Its fields are sample_fields(sizes()[size_at(step)], capacity()); see `write_truths`. Called
  /// only when Setup::train is set: `bench` without data gets noise.
  virtual std::unique_ptr<data::Feed> training_feed() const = 0;
  virtual Index unused_images() const { return 0; }

  virtual Pretrained map_weights(NamedTensors weights) const = 0;
  virtual NamedTensors unpack_weights(NamedTensors weights) const { return weights; }
  virtual std::map<std::string, std::string> implied_structure() const { return {}; }
  /// Unless overridden, YOLO's: an anchor's box and objectness come before its classes.
  virtual ClassLayout class_layout() const { return {.shared = 5}; }
  /// Fills in the package that safetensors files are written for.
  virtual void name_peer(Exporter& exporter) const = 0;
  virtual std::vector<std::string> sparse_scales() const { return {}; }
  virtual std::vector<std::string> notes() const { return {}; }
};

struct Family {
  /// The value of `model.family`.
  std::string name;
  /// Its `model.backbone`, whose choices imply this family when a recipe names none.
  config::Key backbone;
  /// Its other keys. A recipe has those of its family alone, so two families may use one name.
  std::vector<config::Key> keys;
  /// Its defaults, as YAML text, for the task's keys (keys.cpp): {"nms.kind", "matrix"}.
  std::map<std::string, std::string> defaults;
  /// Its defaults for the keys of a backbone.
  std::map<std::string, std::string> backbone_defaults;
  std::unique_ptr<Detector> (*make)(const Setup& setup) = nullptr;
  /// For a recipe without `model.anchors`. Null if the family has no anchors.
  std::optional<OpenAnchors> (*open_anchors)(const config::Recipe& recipe) = nullptr;
};

/// A recipe that names neither a family nor a backbone gets the first.
std::vector<Family> families();
Family family_of(const config::Recipe& recipe);

}  // namespace lockstep::tasks::detect
