#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/data/noise.hpp"

#include "tasks/built_in.hpp"
#include "tasks/detect/detector.hpp"
#include "tasks/detect/evaluation.hpp"
#include "tasks/detect/keys.hpp"
#include "tasks/detect/prediction.hpp"
#include "tasks/exporters.hpp"

namespace lockstep::tasks {
namespace detect {
namespace {

/// Random pixels, with about as many boxes as COCO's images have, for timing a model without data.
class NoiseFeed final : public data::Feed {
 public:
  NoiseFeed(const Detector& detector, const Setup& setup) : detector_(&detector), setup_(&setup) {}

  std::vector<data::Field> fields() const override {
    return sample_fields(detector_->sizes().back(), detector_->capacity());
  }

  std::vector<data::Field> fields_at(Index step) const override {
    return sample_fields(detector_->sizes().at(detector_->size_at(step)), detector_->capacity());
  }

  void fill(Index step, Index position, data::SampleBytes out) const override {
    constexpr Index kMostRandomBoxes = 16;
    Random noise(setup_->seed, step, position, "noise");
    data::fill_with_noise(pixels_of(out), noise);
    std::vector<Truth> truths(noise.below(kMostRandomBoxes));
    for (Truth& truth : truths) {
      truth = {.left = noise.uniform(0, 0.9), .top = noise.uniform(0, 0.9)};
      truth.right = noise.uniform(truth.left + 0.02, 1);
      truth.bottom = noise.uniform(truth.top + 0.02, 1);
      truth.label = static_cast<std::int32_t>(noise.below(setup_->classes));
    }
    write_truths(truths, out);
  }

 private:
  const Detector* detector_;
  const Setup* setup_;
};

class Detect final : public Task {
 public:
  Detect(const config::Recipe& recipe, const Problem& problem)
      : dataset_(problem.dataset),
        setup_(setup_for(recipe, problem)),
        detector_(family_of(recipe).make(setup_)) {}

  Index sizes() const override { return std::ssize(detector_->sizes()); }
  Index size_at(Index step) const override { return detector_->size_at(step); }

  std::vector<graph::Output> build_losses(graph::Graph& graph, Index size) const override {
    const graph::Value images = image_input(graph, detector_->sizes().at(size), setup_.statistics);
    return detector_->build_losses(graph, images, truth_inputs(graph, detector_->capacity()));
  }

  std::vector<graph::Output> build_predictions(graph::Graph& graph) const override {
    const graph::Value images = image_input(graph, setup_.size, setup_.statistics);
    return {{kCandidates, detector_->build_candidates(graph, images)}};
  }

  ChunkShape chunk() const override { return kChunk; }

  std::unique_ptr<data::Feed> training_feed() const override {
    if (dataset_ == nullptr) return std::make_unique<NoiseFeed>(*detector_, setup_);
    require_objects("train", "train on");
    return detector_->training_feed();
  }

  Index unused_images() const override { return detector_->unused_images(); }

  void check_evaluation() const override {
    if (dataset_ == nullptr) throw BadInput("this needs a dataset; give --data");
    if (std::ssize(dataset_->class_names()) > setup_.classes) {
      throw BadInput("the dataset has {} classes, and the model {}", dataset_->class_names().size(),
                     setup_.classes);
    }
    require_objects("val", "evaluate on");
  }

  Metrics evaluate(Evaluator& evaluator) const override {
    return evaluate_detector(evaluator, *setup_.recipe, *dataset_, setup_.classes);
  }

  double score(const Metrics& metrics) const override {
    const std::string& metric = setup_.recipe->text("eval.metric");
    if (metric == "coco50") return metrics.at("AP50");
    return metrics.at(metric == "coco" ? "AP" : "mAP");
  }

  Pretrained map_weights(NamedTensors weights) const override {
    return detector_->map_weights(std::move(weights));
  }

  NamedTensors unpack_weights(NamedTensors weights) const override {
    return detector_->unpack_weights(std::move(weights));
  }

  std::map<std::string, std::string> implied_structure() const override {
    return detector_->implied_structure();
  }

  ClassLayout class_layout() const override { return detector_->class_layout(); }

  std::vector<std::string> sparse_scales() const override { return detector_->sparse_scales(); }

  std::vector<std::string> notes() const override {
    std::vector<std::string> all = detector_->notes();
    if (const Index crowded = images_beyond("nms.keep", "val"); crowded > 0) {
      all.push_back(
          fmt::format("Evaluated images with more than the {} boxes of nms.keep: {}. The other "
                      "boxes will count as missed; with nms.keep=null it follows the data.",
                      setup_.recipe->integer("nms.keep"), crowded));
    }
    if (const Index crowded = images_beyond("augment.max_boxes", "train"); crowded > 0) {
      all.push_back(
          fmt::format("Training images with more than the {} boxes of augment.max_boxes: {}. The "
                      "other boxes will count as background.",
                      detector_->capacity(), crowded));
    }
    return all;
  }

  std::shared_ptr<const Predictor> predictor() const override { return detect::predictor(setup_); }

  std::shared_ptr<const Exporter> exporter() const override {
    Exporter exporter = detect::exporter(*setup_.recipe);
    detector_->name_peer(exporter);
    return std::make_shared<Exporter>(std::move(exporter));
  }

  std::shared_ptr<const Illustrator> illustrator() const override {
    return dataset_ == nullptr ? nullptr : detect::illustrator(setup_, *dataset_);
  }

 private:
  /// Counts the split's images with more objects than the recipe's `limit`, if it sets that.
  Index images_beyond(const char* limit, const char* split) const {
    if (dataset_ == nullptr || !dataset_->has(split) || !setup_.recipe->has(limit)) return 0;
    const Index most = setup_.recipe->integer(limit);
    return std::ranges::count_if(dataset_->split(split).column("objects"),
                                 [&](Index objects) { return objects > most; });
  }

  void require_objects(const std::string& split, const char* purpose) const {
    if (dataset_->split(split).most_objects() > 0) return;
    throw BadInput("no image of the split '{}' of {} has a box, so there is nothing to {}",
                   dataset_->split(split).name(), dataset_->path().string(), purpose);
  }

  const data::Dataset* dataset_;
  Setup setup_;
  std::unique_ptr<Detector> detector_;
};

}  // namespace
}  // namespace detect

TaskKind detect_task() {
  return {.name = "detect",
          .labels = data::Labels::boxes,
          .typical_classes = 80,
          .keys = detect::keys,
          .make = make_as<detect::Detect>,
          .families = detect::family_keys,
          .packing = detect::name_files,
          .dependences = detect::dependences};
}

}  // namespace lockstep::tasks
