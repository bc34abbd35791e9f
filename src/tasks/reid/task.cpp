#include <algorithm>
#include <optional>

#include "lockstep/graph/ops.hpp"
#include "lockstep/tasks/labelled_images.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "tasks/built_in.hpp"
#include "tasks/exporters.hpp"
#include "tasks/reid/evaluation.hpp"
#include "tasks/reid/input.hpp"
#include "tasks/reid/keys.hpp"
#include "tasks/reid/objective.hpp"
#include "tasks/reid/prediction.hpp"
#include "tasks/reid/teachers.hpp"
#include "tasks/reid/weights.hpp"

namespace lockstep::tasks {
namespace {

std::vector<config::Key> reid_keys() {
  std::vector<config::Key> keys = LabelledImages::keys(
      {.size = "[256, 128]", .interpolation = "bicubic", .smoothing_over = "others"});
  std::ranges::move(reid::input_keys(), std::back_inserter(keys));
  std::ranges::move(reid::evaluation_keys(), std::back_inserter(keys));
  std::ranges::move(reid::model_keys(), std::back_inserter(keys));
  std::ranges::move(reid::Teachers::keys(), std::back_inserter(keys));
  return keys;
}

std::vector<config::Dependence> reid_dependences(const config::Conditions& when) {
  std::vector<config::Dependence> all{
      {{"model.non_local"}, when.is("model.architecture", {"baseline"})},
      {{"model.classifier_margin"}, when.is("model.classifier", {"cos", "arc", "circle"})},
      {{"loss.focal."}, when.positive({"loss.focal.weight"})},
      {{"loss.triplet."}, when.positive({"loss.triplet.weight"})},
      {{"loss.circle."}, when.positive({"loss.circle.weight"})},
      {{"loss.cosface."}, when.positive({"loss.cosface.weight"})},
      {{"loss.memory."}, when.positive({"loss.memory.weight"})},
      {{"eval.aqe."}, when.is("eval.aqe.enabled", {"true"})},
      {{"eval.rerank."}, when.is("eval.rerank.enabled", {"true"})},
  };
  std::ranges::move(LabelledImages::dependences(when), std::back_inserter(all));
  std::ranges::move(reid::Teachers::dependences(when), std::back_inserter(all));
  return all;
}

/// Re-identification with fast-reid's models.
class Reid final : public Task {
 public:
  Reid(const config::Recipe& recipe, const Problem& problem)
      : recipe_(&recipe), images_(recipe, problem), network_(recipe, problem.classes) {
    if (recipe.number("distill.weight") > 0) teachers_.emplace(recipe, problem);
  }

  std::vector<graph::Output> build_losses(graph::Graph& graph, Index /*size*/) const override {
    const graph::Value images = images_.images(graph);
    const reid::Embeddings embeddings = network_.build(nn::Scope(graph), images);
    std::vector<graph::Output> terms = reid::loss_terms(graph, *recipe_, images_, embeddings);
    if (teachers_ && graph.phase() == graph::Phase::training) {
      terms.push_back({"distill", teachers_->loss(graph, network_, images, embeddings.heads[0])});
    }
    return terms;
  }

  std::vector<graph::Output> build_predictions(graph::Graph& graph) const override {
    std::vector<graph::Value> parts;
    const reid::Embeddings embeddings = network_.build(nn::Scope(graph), images_.images(graph));
    parts.reserve(embeddings.heads.size());
    for (const reid::Embeddings::Head& head : embeddings.heads) parts.push_back(head.features);
    return {{reid::kFeatures, parts.size() == 1 ? parts[0] : concatenate(graph, parts)}};
  }

  std::unique_ptr<data::Feed> training_feed() const override {
    reid::check_negatives(*recipe_);
    return reid::training_feed(*recipe_, images_);
  }

  void check_evaluation() const override { reid::check_evaluation(images_); }

  Metrics evaluate(Evaluator& evaluator) const override {
    return reid::evaluate(*recipe_, images_, evaluator);
  }

  double score(const Metrics& metrics) const override {
    return (metrics.at("rank1") + metrics.at("mAP")) / 2;
  }

  Pretrained map_weights(NamedTensors weights) const override {
    graph::Variables model;
    prediction_graph(*this, model);
    return reid::map_weights(std::move(weights), network_, model);
  }

  ClassLayout class_layout() const override { return {.identities = true}; }

  std::vector<std::string> notes() const override { return reid::input_notes(*recipe_); }

  std::shared_ptr<const Predictor> predictor() const override {
    return reid::predictor(*recipe_, images_);
  }

  std::shared_ptr<const Exporter> exporter() const override {
    return reid::exporter(*recipe_, images_);
  }

  std::shared_ptr<const Illustrator> illustrator() const override {
    return reid::illustrator(images_);
  }

 private:
  const config::Recipe* recipe_;
  LabelledImages images_;
  reid::Network network_;
  std::optional<reid::Teachers> teachers_;
};

}  // namespace

TaskKind reid_task() {
  return {.name = "reid",
          .labels = data::Labels::identities,
          .typical_classes = 751,
          .keys = reid_keys,
          .make = make_as<Reid>,
          .packing = reid::select_datasets,
          .backbone_defaults = {{"model.last_stride", "1"}},
          .dependences = reid_dependences};
}

}  // namespace lockstep::tasks
