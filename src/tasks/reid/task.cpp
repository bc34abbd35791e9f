#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/pretrained.hpp"

#include "tasks/labelled_images.hpp"
#include "tasks/registry.hpp"
#include "tasks/reid/evaluation.hpp"
#include "tasks/reid/input.hpp"
#include "tasks/reid/keys.hpp"
#include "tasks/reid/ops/triplet.hpp"

namespace lockstep::tasks {
namespace {

std::vector<config::Key> reid_keys() {
  std::vector<config::Key> keys = LabelledImages::keys({.size = "[256, 128]",
                                                        .interpolation = "bicubic",
                                                        .last_stride = "1",
                                                        .smoothing_over = "others"});
  std::ranges::move(reid::input_keys(), std::back_inserter(keys));
  std::ranges::move(reid::evaluation_keys(), std::back_inserter(keys));
  std::ranges::move(reid::model_keys(), std::back_inserter(keys));
  return keys;
}

/// The Bag of Tricks model (Luo et al., 2019), with fast-reid's names.
class Reid final : public Task {
 public:
  Reid(const config::Recipe& recipe, const Problem& problem)
      : recipe_(&recipe), images_(recipe, problem) {}

  std::vector<graph::Output> build_losses(graph::Graph& graph, Index /*size*/) const override {
    const Model model = build(graph);
    const graph::Value labels = LabelledImages::labels(graph);
    const graph::Value logits = linear(graph, model.neck, model.classifier);
    std::vector<graph::Output> terms{
        {"cross_entropy", scale(graph, images_.cross_entropy(graph, logits, labels),
                                setting("loss.cross_entropy.weight"))}};
    if (setting("loss.triplet.weight") > 0) {
      // On the global batch: the hardest pair is often on another rank.
      const graph::Value features = gather(graph, model.pooled);
      const graph::Value distances = reid::pairwise_distances(graph, features);
      const graph::Value triplets = reid::hardest_triplets(graph, distances, gather(graph, labels),
                                                           setting("loss.triplet.margin"));
      terms.push_back(
          {"triplet", scale(graph, mean(graph, triplets), setting("loss.triplet.weight"))});
    }
    return terms;
  }

  std::vector<graph::Output> build_predictions(graph::Graph& graph) const override {
    return {{"features", build(graph).neck}};
  }

  std::unique_ptr<data::Feed> training_feed() const override {
    const Index per_identity = recipe_->integer("sampler.per_identity");
    if (setting("loss.triplet.weight") > 0 && recipe_->integer("batch") <= per_identity) {
      throw BadInput(
          "a batch of {} holds one identity, so the triplet loss has no negative; raise batch or "
          "lower sampler.per_identity ({})",
          recipe_->integer("batch"), per_identity);
    }
    return reid::training_feed(*recipe_, images_);
  }

  void check_evaluation() const override { reid::check_evaluation(images_); }

  Metrics evaluate(Evaluator& evaluator) const override {
    return reid::evaluate(*recipe_, images_, evaluator);
  }

  double score(const Metrics& metrics) const override {
    return (metrics.at("rank1") + metrics.at("mAP")) / 2;
  }

  Pretrained adopt(NamedTensors weights) const override {
    const auto own_name = [](const std::string& name) -> std::string {
      if (name.starts_with("backbone.") || name.starts_with("heads.")) return name;
      return name.starts_with("fc.") ? "" : "backbone." + name;
    };
    return {renamed(std::move(weights), own_name),
            [](const std::string& name) { return name.starts_with("heads."); }};
  }

 private:
  struct Model {
    graph::Value pooled;
    graph::Value neck;
    graph::Value classifier;
  };

  Model build(graph::Graph& graph) const {
    const nn::Scope model(graph);
    const nn::Scope heads = model / "heads";
    const graph::Value pooled = images_.pooled_features(model / "backbone");
    return {
        pooled, nn::batch_norm(heads / "bottleneck" / 0, pooled, nn::Shift::zero),
        heads.variable("weight", {images_.classes(), heads.channels(pooled)}, graph::Role::weight,
                       graph::Init::normal(recipe_->number("model.classifier_std")))};
  }

  float setting(std::string_view key) const { return static_cast<float>(recipe_->number(key)); }

  const config::Recipe* recipe_;
  LabelledImages images_;
};

}  // namespace

TaskKind reid_task() {
  return {.name = "reid",
          .typical_classes = 751,
          .keys = reid_keys,
          .make = make_as<Reid>,
          .packing = reid::select_datasets};
}

}  // namespace lockstep::tasks
