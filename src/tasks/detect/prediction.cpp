#include "tasks/detect/prediction.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "lockstep/tasks/illustrator.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "tasks/detect/evaluation.hpp"
#include "tasks/pictures/samples.hpp"

namespace lockstep::tasks::detect {
namespace {

class BoxPredictor final : public Predictor {
 public:
  explicit BoxPredictor(const Setup& setup) : viewer_(*setup.recipe, setup.classes) {}

  OutputKind output_kind() const override { return OutputKind::boxes; }
  Index chunk() const override { return kChunk.samples; }

  std::vector<Prediction> predict(Evaluator& evaluator, const Images& images,
                                  const Wanted& wanted) const override {
    Viewer viewer = viewer_;
    viewer.narrow(wanted.min_score, wanted.top);
    std::vector<Prediction> all(images.size());
    evaluator.predict_here(viewer.feed(images), images.size(), kCandidates,
                           [&](Index image, std::span<const float> candidates) {
                             all[image].items =
                                 items_of(viewer.detections(candidates, images.size_of(image)));
                           });
    return all;
  }

 private:
  Viewer viewer_;
};

std::vector<PredictedItem> truths_in(const pictures::Sample& sample) {
  const auto labels = sample.fields.at("labels").as<std::int32_t>();
  const auto boxes = sample.fields.at("boxes").as<std::array<float, 4>>();
  const auto across = static_cast<float>(sample.image.width);
  const auto down = static_cast<float>(sample.image.height);
  std::vector<PredictedItem> truths;
  for (std::size_t i = 0; i < labels.size() && labels[i] >= 0; ++i) {
    const auto& [x, y, width, height] = boxes[i];
    truths.push_back({.label = labels[i],
                      .box = {(x - width / 2) * across, (y - height / 2) * down,
                              (x + width / 2) * across, (y + height / 2) * down}});
  }
  return truths;
}

class BoxIllustrator final : public Illustrator {
 public:
  BoxIllustrator(const Setup& setup, const data::Dataset& dataset)
      : setup_(&setup), dataset_(&dataset) {}

  Picture training_sample(const data::Feed& feed, Index step, Index position) const override {
    const pictures::Sample sample = pictures::sample_of(feed, step, position, setup_->statistics);
    const std::vector<PredictedItem> truths = truths_in(sample);
    return {
        pictures::with_boxes(pictures::scene_of(sample.image, pictures::kReportSide), truths,
                             dataset_->class_names()),
        fmt::format("{}x{}, boxes: {}", sample.image.width, sample.image.height, truths.size())};
  }

  std::vector<Picture> examples(const Details& details) const override {
    const data::Split& split = dataset_->split("val");
    std::vector<Picture> all;
    for (const auto& [sample, found] : details.examples) {
      const auto scene = pictures::scene_of(SplitImages(split), sample, pictures::kReportSide);
      all.push_back(compare_boxes(split.annotation(sample), found)
                        .draw(scene, details.errors.threshold.value(), dataset_->class_names()));
    }
    return all;
  }

 private:
  const Setup* setup_;
  const data::Dataset* dataset_;
};

}  // namespace

std::shared_ptr<const Predictor> predictor(const Setup& setup) {
  return std::make_shared<BoxPredictor>(setup);
}

std::shared_ptr<const Illustrator> illustrator(const Setup& setup, const data::Dataset& dataset) {
  return std::make_shared<BoxIllustrator>(setup, dataset);
}

}  // namespace lockstep::tasks::detect
