#include "tasks/classify/prediction.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "tasks/classify/classes.hpp"
#include "tasks/classify/objective.hpp"

namespace lockstep::tasks::classify {
namespace {

class ClassPredictor final : public Predictor {
 public:
  ClassPredictor(const LabelledImages& input, OutputKind kind) : input_(&input), kind_(kind) {}

  OutputKind output_kind() const override { return kind_; }
  Index chunk() const override { return ChunkShape{}.samples; }

  std::vector<Prediction> predict(Evaluator& evaluator, const Images& images,
                                  const Wanted& /*wanted*/) const override {
    return input_->predict(evaluator, images, kLogits);
  }

 private:
  const LabelledImages* input_;
  OutputKind kind_;
};

ClassSet claimed_classes(const std::vector<PredictedItem>& top, std::optional<double> threshold) {
  if (!threshold) return {top.front().label};
  ClassSet claimed;
  for (const PredictedItem& item : top) {
    if (item.score >= static_cast<float>(*threshold)) claimed.push_back(item.label);
  }
  std::ranges::sort(claimed);
  return claimed;
}

class ClassIllustrator final : public Illustrator {
 public:
  ClassIllustrator(const LabelledImages& input, OutputKind kind,
                   const std::vector<std::string>& files)
      : input_(&input), kind_(kind), files_(&files) {}

  Picture training_sample(const data::Feed& feed, Index step, Index position) const override {
    Picture picture = input_->training_picture(feed, step, position);
    const std::string targets = describe_targets(feed, step, position);
    if (!targets.empty()) picture.caption = targets;
    return picture;
  }

  std::vector<Picture> examples(const Details& details) const override {
    constexpr Index kSide = 256;
    const data::Split& split = input_->split("val");
    const data::Dataset& dataset = *input_->dataset();
    const std::vector<ClassSet> truths = class_sets(split, kind_ == OutputKind::tags);
    std::vector<Picture> all;
    for (const auto& [sample, top] : details.examples) {
      const ClassSet claimed = claimed_classes(top, details.errors.threshold);
      const std::string truth = dataset.names_of(truths[sample]);
      const bool known = claimed.empty() || claimed.back() < std::ssize(dataset.class_names());
      const std::string verdict =
          claimed == truths[sample]
              ? fmt::format("Right: {}", truth)
              : fmt::format("Wrong: {}, taken for {}", truth,
                            known ? dataset.names_of(claimed) : "another class");
      all.push_back({pictures::with_classes(pictures::scene_of(split.image(sample), kSide), top,
                                            dataset.class_names()),
                     fmt::format("{}\n{}", verdict, files_->at(sample))});
    }
    return all;
  }

 private:
  const LabelledImages* input_;
  OutputKind kind_;
  const std::vector<std::string>* files_;
};

}  // namespace

std::shared_ptr<const Predictor> predictor(const LabelledImages& images, OutputKind kind) {
  return std::make_shared<ClassPredictor>(images, kind);
}

std::shared_ptr<const Illustrator> illustrator(const LabelledImages& images, OutputKind kind,
                                               const std::vector<std::string>& files) {
  if (images.dataset() == nullptr) return nullptr;
  return std::make_shared<ClassIllustrator>(images, kind, files);
}

}  // namespace lockstep::tasks::classify
