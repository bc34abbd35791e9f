#include <algorithm>
#include <bit>

#include "lockstep/base/error.hpp"

#include "tasks/built_in.hpp"
#include "tasks/exporters.hpp"
#include "tasks/images.hpp"
#include "tasks/input_keys.hpp"
#include "tasks/text/evaluation.hpp"
#include "tasks/text/inputs.hpp"
#include "tasks/text/prediction.hpp"

namespace lockstep::tasks {
namespace text {
namespace {

/// DBNet (Liao et al., 2020).
class TextDetection final : public Task {
 public:
  TextDetection(const config::Recipe& recipe, const Problem& problem)
      : dataset_(problem.dataset), options_(read_options(recipe)) {}

  std::vector<graph::Output> build_losses(graph::Graph& graph, Index /*size*/) const override {
    const ImageSize size = options_.augment.size;
    const Logits logits = dbnet(graph, image_input(graph, size, options_), options_.network);
    return db_loss(graph, with_targets(graph, logits, size), options_.loss);
  }

  /// Evaluation never runs it: it reserves the memory in which each size's own plan runs.
  std::vector<graph::Output> build_predictions(graph::Graph& graph) const override {
    return build_map(graph, options_.sizes.largest(), options_);
  }

  ChunkShape chunk() const override {
    const SizeRule& rule = options_.sizes;
    const auto images =
        static_cast<Index>(std::bit_ceil<std::uint64_t>(rule.batch_of(rule.largest())));
    return {.samples = images, .lanes = images};
  }

  std::unique_ptr<data::Feed> training_feed() const override {
    if (dataset_ == nullptr) return text::training_feed(nullptr, options_);
    const data::Split& train = split_with_text("train", "train on");
    const std::vector<ImageSize> sizes = image_sizes(SplitImages(train));
    const auto vast = std::ranges::find_if(sizes, [](ImageSize size) {
      return std::max(size.height, size.width) > data::kLargestTurnedSide;
    });
    if (vast != sizes.end()) {
      throw BadInput("the training image {} has a side of more than {} pixels; cut it up",
                     train.annotation(vast - sizes.begin()).file, data::kLargestTurnedSide);
    }
    return text::training_feed(&train, options_);
  }

  void check_evaluation() const override {
    if (dataset_ == nullptr) throw BadInput("this needs a dataset; give --data");
    split_with_text("val", "evaluate on");
  }

  Metrics evaluate(Evaluator& evaluator) const override {
    return evaluate_text(evaluator, *dataset_, options_);
  }

  double score(const Metrics& metrics) const override { return metrics.at("hmean"); }

  Pretrained map_weights(NamedTensors weights) const override {
    return text::map_weights(std::move(weights), options_.network);
  }

  std::vector<std::string> notes() const override {
    if (dataset_ == nullptr || !dataset_->has("val")) return {};
    const data::Split& split = dataset_->split("val");
    const SizeRule& rule = options_.sizes;
    const std::vector<ImageSize> sources = image_sizes(SplitImages(split));
    const auto capped = [&](ImageSize size) { return rule.caps(size); };
    const auto first = std::ranges::find_if(sources, capped);
    if (first == sources.end()) return {};
    const ImageSize shrunk = rule.apply(*first);
    return {
        fmt::format("Images that evaluation shrinks to the {} pixels of eval.max_pixels: {} of {}. "
                    "The first is "
                    "{}, from {}x{} to {}x{}.",
                    rule.max_pixels, std::ranges::count_if(sources, capped), sources.size(),
                    split.annotation(first - sources.begin()).file, first->width, first->height,
                    shrunk.width, shrunk.height)};
  }

  std::shared_ptr<const Predictor> predictor() const override { return text::predictor(options_); }

  std::shared_ptr<const Exporter> exporter() const override { return text::exporter(options_); }

  std::shared_ptr<const Illustrator> illustrator() const override {
    return dataset_ == nullptr ? nullptr : text::illustrator(options_, *dataset_);
  }

 private:
  const data::Split& split_with_text(const std::string& name, const char* purpose) const {
    const data::Split& split = dataset_->split(name);
    for (Index i = 0; i < split.size(); ++i) {
      if (!std::ranges::all_of(split.annotation(i).objects, &data::Object::dont_care)) return split;
    }
    throw BadInput("no image of the split '{}' of {} has legible text, so there is nothing to {}",
                   split.name(), dataset_->path().string(), purpose);
  }

  const data::Dataset* dataset_;
  Options options_;
};

}  // namespace
}  // namespace text

TaskKind text_task() {
  return {
      .name = "text",
      .labels = data::Labels::polygons,
      .typical_classes = 1,
      .keys = text::keys,
      .make = make_as<text::TextDetection>,
      .packing = name_annotation_files,
      // Mining punishes any map that is not flat, until features tell text from its look-alikes.
      .defaults_without_weights = {{"loss.probability.kind", "dice"}},
      // From random weights, a deep network's map stays flat unless its blocks start as identities.
      .backbone_defaults = {{"model.identity_start", "true"}, {"model.squeeze_excite", "false"}},
      .dependences = text::dependences};
}

}  // namespace lockstep::tasks
