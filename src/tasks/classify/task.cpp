#include <algorithm>

#include "lockstep/data/loader/sample_store.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/labelled_images.hpp"
#include "lockstep/tasks/pretrained.hpp"

#include "tasks/augmentation_keys.hpp"
#include "tasks/built_in.hpp"
#include "tasks/classify/mistakes.hpp"
#include "tasks/classify/objective.hpp"
#include "tasks/classify/prediction.hpp"
#include "tasks/classify/scores.hpp"
#include "tasks/exporters.hpp"

namespace lockstep::tasks {
namespace {

using classify::kBalance;
using classify::kBalancedAccuracy;
using classify::kClassWeights;
using classify::kMultiLabel;

std::vector<config::Key> classify_keys() {
  using config::kOptional;
  std::vector<config::Key> keys = LabelledImages::keys({.smoothing_over = "all"});
  std::ranges::move(mixing_keys(), std::back_inserter(keys));
  keys.insert(
      keys.end(),
      {config::flag(kMultiLabel, "false",
                    "Judge each class by itself, so that an image may have several or none.")
           .binds_weights(),
       config::numbers(kClassWeights, kOptional,
                       "Each class's weight in the loss. `balanced` derives them from the data.")
           .between(0, 1e6)
           .one_of({"balanced"}),
       config::number(kBalance, "0",
                      "Draw an image in proportion to its class's size to the minus this. At 1, "
                      "all classes are drawn equally often.")
           .between(0, 1),
       config::text("eval.metric", kOptional,
                    "The figure that picks best.h5. Unless given, `mAP` with `model.multi_label`, "
                    "`balanced_accuracy` with class weights or `sampler.balance`, and else `top1`.")
           .one_of({"top1", kBalancedAccuracy, "mAP", "f1"}),
       config::flag("freeze.backbone", "false", "Train the classifier alone.")});
  return keys;
}

std::vector<config::Dependence> classify_dependences(const config::Conditions& when) {
  std::vector<config::Dependence> all = LabelledImages::dependences(when);
  all.insert(all.end(),
             {{{"augment.mixup_probability"}, when.positive({"augment.mixup", "augment.cutmix"})},
              {{"augment.cutmix_share"}, when.positive({"augment.mixup"})},
              {{"augment.cutmix_share"}, when.positive({"augment.cutmix"})}});
  return all;
}

std::string chosen_metric(const config::Recipe& recipe) {
  const bool multi_label = recipe.flag(kMultiLabel);
  if (!recipe.has("eval.metric")) {
    if (multi_label) return "mAP";
    return recipe.has(kClassWeights) || recipe.number(kBalance) > 0 ? kBalancedAccuracy : "top1";
  }
  const std::string& metric = recipe.text("eval.metric");
  if (multi_label == (metric == "mAP" || metric == "f1")) return metric;
  throw BadInput("{}: eval.metric {} is for models {} {}. Choose {}.", recipe.origin("eval.metric"),
                 metric, multi_label ? "without" : "with", kMultiLabel,
                 multi_label ? "mAP or f1" : "top1 or balanced_accuracy");
}

/// A backbone and a linear classifier "fc", side by side as in torchvision.
class Classify final : public Task {
 public:
  Classify(const config::Recipe& recipe, const Problem& problem)
      : recipe_(&recipe),
        images_(recipe, problem),
        kind_(recipe.flag(kMultiLabel) ? OutputKind::tags : OutputKind::classes),
        metric_(chosen_metric(recipe)) {
    const data::Dataset* dataset = problem.dataset;
    // Now, since a shard that is open stays readable, and its path may not.
    if (dataset != nullptr && dataset->has("val")) files_ = dataset->split("val").store().origins();
  }

  std::vector<graph::Output> build_losses(graph::Graph& graph, Index /*size*/) const override {
    return {classify::loss_of(graph, logits(graph), *recipe_, images_)};
  }

  std::vector<graph::Output> build_predictions(graph::Graph& graph) const override {
    return {{classify::kLogits, logits(graph)}};
  }

  std::unique_ptr<data::Feed> training_feed() const override {
    return classify::feed_of(*recipe_, images_);
  }

  std::vector<std::string> notes() const override {
    return classify::notes_on_weights(*recipe_, images_);
  }

  void check_evaluation() const override {
    Index classes = 0;
    for (const classify::ClassSet& image : classify::class_sets(images_.split("val"), false)) {
      if (!image.empty()) classes = std::max<Index>(classes, image.back() + 1);
    }
    if (classes == 0) throw BadInput("none of the images to score has a class");
    if (classes > images_.classes()) {
      throw BadInput("the dataset has {} classes, and the model only {}", classes,
                     images_.classes());
    }
  }

  Metrics evaluate(Evaluator& evaluator) const override {
    Metrics metrics =
        kind_ == OutputKind::tags ? evaluate_tags(evaluator) : evaluate_classes(evaluator);
    ErrorAnalysis& errors = evaluator.details().errors;
    for (const Index image : errors.worst) errors.worst_files.push_back(files_[image]);
    return metrics;
  }

  double score(const Metrics& metrics) const override { return metrics.at(metric_); }

  Pretrained map_weights(NamedTensors weights) const override {
    return map_model_weights(std::move(weights), images_.backbone(), "", {"fc."}, "fc.");
  }

  ClassLayout class_layout() const override { return {.exclusive = kind_ == OutputKind::classes}; }

  std::shared_ptr<const Predictor> predictor() const override {
    return classify::predictor(images_, kind_);
  }

  std::shared_ptr<const Exporter> exporter() const override {
    return classify::exporter(images_, kind_ == OutputKind::tags);
  }

  std::shared_ptr<const Illustrator> illustrator() const override {
    return classify::illustrator(images_, kind_, files_);
  }

 private:
  Metrics evaluate_classes(Evaluator& evaluator) const {
    using classify::Answer;
    const data::Split& split = images_.split("val");
    const std::span<const std::int32_t> labels = split.column("label");
    const Tensor kept =
        evaluator.predict(images_.evaluation_feed(split), split.size(), classify::kLogits,
                          sizeof(Answer) / sizeof(float),
                          [&](Index sample, std::span<const float> scores, std::span<float> row) {
                            const Answer answer = classify::answer_of(scores, labels[sample]);
                            std::ranges::copy(std::as_bytes(std::span(&answer, 1)),
                                              std::as_writable_bytes(row).begin());
                          });
    const std::span<const Answer> answers = kept.as<Answer>();
    const Index classes = std::ssize(images_.dataset()->class_names());
    classify::analyse_classes(answers, labels, classes, evaluator.details());
    std::vector<float> hits(answers.size());
    std::ranges::transform(answers, labels, hits.begin(),
                           [](const Answer& answer, std::int32_t label) {
                             return answer.labels[0] == label ? 1.0F : 0.0F;
                           });
    Metrics metrics = classify::score_classes(hits, labels, classes, evaluator.details());
    if (metric_ != kBalancedAccuracy) metrics.erase(kBalancedAccuracy);
    return metrics;
  }

  Metrics evaluate_tags(Evaluator& evaluator) const {
    const data::Split& split = images_.split("val");
    const Tensor kept =
        evaluator.predict(images_.evaluation_feed(split), split.size(), classify::kLogits, 0,
                          [](Index /*sample*/, std::span<const float> scores,
                             std::span<float> row) { std::ranges::copy(scores, row.begin()); });
    const std::vector<classify::ClassSet> truths = classify::class_sets(split, true);
    evaluator.world().on_root([&] {
      classify::analyse_tags(evaluator, *images_.dataset(), kept.as<float>(), truths);
      return "";
    });
    return classify::score_tags(kept.as<float>(), truths, images_.classes(), evaluator.details());
  }

  graph::Value logits(graph::Graph& graph) const {
    const nn::Scope model(graph);
    return nn::linear(model / "fc", images_.pooled_features(model), images_.classes());
  }

  const config::Recipe* recipe_;
  LabelledImages images_;
  OutputKind kind_;
  std::string metric_;
  /// The scored images' paths in the dataset.
  std::vector<std::string> files_;
};

}  // namespace

TaskKind classify_task() {
  return {
      .name = "classify",
      .labels = data::Labels::classes,
      .typical_classes = 1000,
      .keys = classify_keys,
      .make = make_as<Classify>,
      .packing = [](const config::Recipe& recipe,
                    data::PackOptions& options) { options.multi_label = recipe.flag(kMultiLabel); },
      .dependences = classify_dependences};
}

}  // namespace lockstep::tasks
