#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/config/dependence.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/data/image_feeds.hpp"
#include "lockstep/nn/backbone.hpp"
#include "lockstep/tasks/illustrator.hpp"
#include "lockstep/tasks/predictor.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

/// What tasks with one label an image share: input, augmentation, backbone and cross-entropy.
class LabelledImages {
 public:
  /// Of `image.size`, `image.interpolation` and `loss.smoothing_over`, as YAML text.
  struct Defaults {
    std::string size = "[224, 224]";
    std::string interpolation = "bilinear";
    /// Empty for a task that does not call `cross_entropy`, and so has none of its keys.
    std::string smoothing_over;
  };
  static std::vector<config::Key> keys(const Defaults& defaults);
  static std::vector<config::Dependence> dependences(const config::Conditions& when);

  LabelledImages(const config::Recipe& recipe, const Problem& problem);

  Index classes() const { return problem_.classes; }
  /// May be null.
  const data::Dataset* dataset() const { return problem_.dataset; }
  /// Throws BadInput without that split.
  const data::Split& split(const std::string& name) const;

  /// Declares the image inputs, and gives the augmented and normalised images.
  graph::Value images(graph::Graph& graph) const;
  const nn::Backbone& backbone() const { return *backbone_; }
  /// The backbone's `embed` of `images()`: fp32 [N, C].
  graph::Value pooled_features(const nn::Scope& backbone) const;
  static graph::Value labels(graph::Graph& graph);
  /// The mean over the global batch.
  graph::Value cross_entropy(graph::Graph& graph, graph::Value logits, graph::Value labels) const;

  using MakeSampler =
      std::function<std::unique_ptr<data::Sampler>(const data::Split&, Index, std::uint64_t)>;
  /// `sampler` gets the split, the batch and the seed. Without a dataset the feed is noise, with
  /// `per_label` neighbours sharing a label.
  std::unique_ptr<data::Feed> training_feed(const MakeSampler& sampler, Index per_label) const;
  /// A training feed that shuffles the images anew for each epoch.
  std::unique_ptr<data::Feed> shuffled_feed() const;
  data::EvaluationOptions evaluation_options(bool mirrored) const;
  data::EvaluationFeed evaluation_feed(const data::Split& split, bool mirrored = false) const;

  /// The model's `output` for each of `images`, as their values; `with_mirror`, its mean with that
  /// for the mirror image. Not collective.
  std::vector<Prediction> predict(const Evaluator& evaluator, const Images& images,
                                  const std::string& output, bool with_mirror = false) const;
  /// A training sample, with its label's name as the caption.
  Picture training_picture(const data::Feed& feed, Index step, Index position) const;

 private:
  data::ImageSize test_size() const;

  const config::Recipe* recipe_;
  Problem problem_;
  data::TrainingOptions options_;
  std::unique_ptr<nn::Backbone> backbone_;
};

}  // namespace lockstep::tasks
