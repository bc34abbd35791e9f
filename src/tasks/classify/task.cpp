#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/examples.hpp"
#include "lockstep/tasks/labelled_images.hpp"
#include "lockstep/tasks/pretrained.hpp"

#include "tasks/built_in.hpp"
#include "tasks/classify/prediction.hpp"
#include "tasks/exporters.hpp"

namespace lockstep::tasks {
namespace {

/// NaN for a class without samples.
std::vector<double> hit_rates(std::span<const float> hits, std::span<const std::int32_t> labels,
                              Index classes) {
  std::vector<double> rates(classes);
  std::vector<double> samples(classes);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    rates[labels[i]] += hits[i];
    ++samples[labels[i]];
  }
  for (Index i = 0; i < classes; ++i) rates[i] = samples[i] > 0 ? rates[i] / samples[i] : NAN;
  return rates;
}

/// A backbone and a linear classifier "fc", side by side as in torchvision.
class Classify final : public Task {
 public:
  Classify(const config::Recipe& recipe, const Problem& problem) : images_(recipe, problem) {}

  std::vector<graph::Output> build_losses(graph::Graph& graph, Index /*size*/) const override {
    const graph::Value scores = logits(graph);
    return {{"cross_entropy", images_.cross_entropy(graph, scores, LabelledImages::labels(graph))}};
  }

  std::vector<graph::Output> build_predictions(graph::Graph& graph) const override {
    return {{classify::kLogits, logits(graph)}};
  }

  std::unique_ptr<data::Feed> training_feed() const override { return images_.shuffled_feed(); }

  void check_evaluation() const override {
    const Index classes = std::ranges::max(images_.split("val").column("label")) + 1;
    if (classes > images_.classes()) {
      throw BadInput("the dataset has {} classes, and the model only {}", classes,
                     images_.classes());
    }
  }

  Metrics evaluate(Evaluator& evaluator) const override {
    const data::Split& split = images_.split("val");
    const auto labels = split.column("label");
    const Tensor hits = evaluator.predict(
        images_.evaluation_feed(split), split.size(), classify::kLogits, 1,
        [&](Index sample, std::span<const float> scores, std::span<float> hit) {
          hit[0] = std::ranges::max_element(scores) - scores.begin() == labels[sample] ? 1 : 0;
          if (!is_example(sample, split.size())) return;
          evaluator.details().examples[sample] =
              top_classes({scores.begin(), scores.end()}, classify::kExampleClasses);
        });
    share_examples(evaluator);
    const auto values = hits.as<float>();
    evaluator.details().per_class["top1"] =
        hit_rates(values, labels, std::ssize(images_.dataset()->class_names()));
    return {{"top1", std::accumulate(values.begin(), values.end(), 0.0) /
                         static_cast<double>(split.size())}};
  }

  double score(const Metrics& metrics) const override { return metrics.at("top1"); }

  Pretrained map_weights(NamedTensors weights) const override {
    return map_model_weights(std::move(weights), images_.backbone(), "", {"fc."}, "fc.");
  }

  ClassLayout class_layout() const override { return {.exclusive = true}; }

  std::shared_ptr<const Predictor> predictor() const override {
    return classify::predictor(images_);
  }

  std::shared_ptr<const Exporter> exporter() const override { return classify::exporter(images_); }

  std::shared_ptr<const Illustrator> illustrator() const override {
    return classify::illustrator(images_);
  }

 private:
  graph::Value logits(graph::Graph& graph) const {
    const nn::Scope model(graph);
    return nn::linear(model / "fc", images_.pooled_features(model), images_.classes());
  }

  LabelledImages images_;
};

}  // namespace

TaskKind classify_task() {
  return {.name = "classify",
          .labels = data::Labels::classes,
          .typical_classes = 1000,
          .keys = [] { return LabelledImages::keys({.smoothing_over = "all"}); },
          .make = make_as<Classify>,
          .dependences = LabelledImages::dependences};
}

}  // namespace lockstep::tasks
