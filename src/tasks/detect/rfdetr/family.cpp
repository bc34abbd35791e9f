#include "tasks/detect/rfdetr/family.hpp"

#include <algorithm>
#include <functional>

#include <fmt/format.h>

#include "lockstep/graph/ops.hpp"

#include "tasks/detect/rfdetr/keys.hpp"
#include "tasks/detect/rfdetr/ops/loss.hpp"
#include "tasks/detect/rfdetr/transformers_config.hpp"
#include "tasks/detect/rfdetr/weights.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

class RfDetr final : public Detector {
 public:
  explicit RfDetr(const Setup& setup)
      : setup_(&setup), model_(model_of(setup)), augmentation_(augmentation_of(setup, model_)) {}

  std::vector<data::ImageSize> sizes() const override { return augmentation_.sizes; }
  Index size_at(Index step) const override { return augmentation_.size_at(step); }
  Index capacity() const override { return setup_->capacity(1); }

  std::vector<graph::Output> build_losses(graph::Graph& graph, graph::Value images,
                                          const TruthInputs& truths) const override {
    const graph::Value share = per_truth(graph, truths.labels, model_.decoder.groups);
    const auto [logits, boxes] = predict(graph, images, model_);
    const SetProblem problem{logits, boxes, truths.boxes, truths.labels, model_.decoder.queries};
    const std::vector<double> costs = setup_->recipe->numbers("loss.matching");
    const graph::Value matches = match_queries(
        graph, problem,
        {static_cast<float>(costs[0]), static_cast<float>(costs[1]), static_cast<float>(costs[2])});
    // Gathered, so that all terms share one collective.
    const graph::Value sums = gather(graph, set_losses(graph, problem, matches));
    const auto count = static_cast<double>(graph.batch() * graph.type(sums).shape[1]);
    const auto output = [&](const std::string& name, Term term) {
      const auto weight = static_cast<float>(count * setup_->recipe->number("loss." + name));
      const graph::Value usual = mean(graph, slice_channels(graph, sums, {term, term + 1}));
      return graph::Output{name, multiply(graph, scale(graph, usual, weight), share)};
    };
    return {output("class", class_term), output("l1", l1_term), output("giou", giou_term)};
  }

  graph::Value build_candidates(graph::Graph& graph, graph::Value images) const override {
    const auto [logits, boxes] = predict(graph, images, model_);
    const graph::Value centres = slice_channels(graph, boxes, {0, 2});
    const graph::Value sides = slice_channels(graph, boxes, {2, 4});
    return concatenate(graph, {add(graph, centres, scale(graph, sides, -0.5F)),
                               add(graph, centres, scale(graph, sides, 0.5F)),
                               activate(graph, logits, graph::Activation::sigmoid)});
  }

  std::unique_ptr<data::Feed> training_feed() const override {
    return rfdetr::training_feed(*setup_->train, augmentation_, setup_->recipe->integer("batch"),
                                 capacity());
  }

  Pretrained map_weights(NamedTensors weights) const override {
    return rfdetr::map_weights(std::move(weights), model_);
  }

  /// The best of all classes chooses a cell, so leaving out a class would change the queries.
  ClassLayout class_layout() const override { return {.exclusive = true}; }

  void name_peer(Exporter& exporter) const override {
    exporter.peer = "transformers";
    exporter.for_peer = [this](NamedTensors ours) { return for_authors(std::move(ours), model_); };
    exporter.files_beside =
        std::bind_front(transformers_configs, std::cref(*setup_->recipe), model_);
  }

  std::vector<std::string> notes() const override {
    const Index queries = model_.decoder.queries;
    if (setup_->train == nullptr || setup_->train->most_objects() <= queries) return {};
    return {fmt::format(
        "Training images with more objects than the {} of model.decoder.queries: {}. The model "
        "cannot find more than that in one image.",
        queries, std::ranges::count_if(setup_->train->column("objects"), [&](Index objects) {
          return objects > queries;
        }))};
  }

 private:
  const Setup* setup_;
  Model model_;
  Augmentation augmentation_;
};

}  // namespace

Family family() {
  return {.name = "rfdetr",
          .backbone = config::text("model.backbone", "dinov2_small",
                                   "The network under the heads, with keys of its own.")
                          .one_of({"dinov2_small", "dinov2_base", "dinov2_large"}),
          .keys = keys(),
          .defaults = {{"image.size", "[512, 512]"},
                       {"image.mean", "[0.485, 0.456, 0.406]"},
                       {"image.std", "[0.229, 0.224, 0.225]"},
                       {"nms.kind", "none"},
                       {"nms.min_score", "0.001"}},
          .backbone_defaults = {{"model.patch", "16"}, {"model.position_resize", "antialiased"}},
          .make = [](const Setup& setup) -> std::unique_ptr<Detector> {
            return std::make_unique<RfDetr>(setup);
          }};
}

}  // namespace lockstep::tasks::detect::rfdetr
