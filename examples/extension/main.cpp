#include <algorithm>
#include <numeric>

#include <lockstep/cli/main.hpp>
#include <lockstep/nn/backbone.hpp>
#include <lockstep/tasks/evaluator.hpp>
#include <lockstep/tasks/labelled_images.hpp>
#include <lockstep/tasks/registry.hpp>

#include "squared_error.hpp"

using namespace lockstep;

namespace {

// A loss is a function of values. `mean` is over the global batch, on any number of ranks.
graph::Value brier_loss(graph::Graph& graph, graph::Value logits, graph::Value labels) {
  const graph::Value chances = activate(graph, logits, graph::Activation::sigmoid);
  return mean(graph, squared_error(graph, chances, labels));
}

// Convolutions that each halve the image and double the channels.
struct Plain final : nn::Backbone {
  explicit Plain(const config::Recipe& recipe) : depth(recipe.integer("model.depth")) {}

  std::vector<nn::FeatureMap> build(const nn::Scope& scope, graph::Value x) const override {
    std::vector<nn::FeatureMap> maps;
    for (Index i = 0; i < depth; ++i) {
      x = nn::conv(scope / "conv" / i, x, {.channels = Index{16} << i, .kernel = 3, .stride = 2});
      x = relu(scope.graph(), nn::batch_norm(scope / "norm" / i, x));
      maps.push_back({x, Index{2} << i});
    }
    return maps;
  }

  Index depth;
};

// Classification by that loss. LabelledImages brings the input, its keys, and any backbone.
struct Brier final : tasks::Task {
  Brier(const config::Recipe& recipe, const tasks::Problem& problem) : images(recipe, problem) {}

  graph::Value logits(graph::Graph& graph) const {
    const nn::Scope model(graph);
    return nn::linear(model / "head", images.pooled_features(model), images.classes());
  }
  std::vector<graph::Output> build_losses(graph::Graph& graph, Index /*size*/) const override {
    const graph::Value scores = logits(graph);
    return {{"brier", brier_loss(graph, scores, tasks::LabelledImages::labels(graph))}};
  }
  std::vector<graph::Output> build_predictions(graph::Graph& graph) const override {
    return {{"logits", logits(graph)}};
  }
  std::unique_ptr<data::Feed> training_feed() const override { return images.shuffled_feed(); }
  void check_evaluation() const override { images.split("val"); }

  tasks::Metrics evaluate(tasks::Evaluator& evaluator) const override {
    const data::Split& val = images.split("val");
    const Tensor hits = evaluator.predict(
        images.evaluation_feed(val), val.size(), "logits", 1, [&](Index i, auto row, auto hit) {
          hit[0] = std::ranges::max_element(row) - row.begin() == val.column("label")[i] ? 1 : 0;
        });
    const auto all = hits.as<float>();
    return {
        {"top1", std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(all.size())}};
  }
  double score(const tasks::Metrics& metrics) const override { return metrics.at("top1"); }

  tasks::LabelledImages images;
};

}  // namespace

int main(int argc, char** argv) {
  nn::register_backbone(
      {.names = {"plain"},
       .keys = {config::integer("model.depth", "5", "The number of convolutions.").between(1, 6)},
       .make = [](const config::Recipe& recipe) { return std::make_unique<Plain>(recipe); }});
  tasks::register_task({.name = "brier",
                        .labels = data::Labels::classes,
                        .keys = [] { return tasks::LabelledImages::keys({}); },
                        .make = tasks::make_as<Brier>,
                        .dependences = tasks::LabelledImages::dependences});
  return cli::main(argc, argv);
}
