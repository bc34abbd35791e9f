#include "tasks/classify/prediction.hpp"

#include <fmt/core.h>

#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

namespace lockstep::tasks::classify {
namespace {

class ClassPredictor final : public Predictor {
 public:
  explicit ClassPredictor(const LabelledImages& input) : input_(&input) {}

  OutputKind output_kind() const override { return OutputKind::classes; }
  Index chunk() const override { return ChunkShape{}.samples; }

  std::vector<Prediction> predict(Evaluator& evaluator, const Images& images,
                                  const Wanted& /*wanted*/) const override {
    return input_->predict(evaluator, images, kLogits);
  }

 private:
  const LabelledImages* input_;
};

class ClassIllustrator final : public Illustrator {
 public:
  explicit ClassIllustrator(const LabelledImages& input) : input_(&input) {}

  Picture training_sample(const data::Feed& feed, Index step, Index position) const override {
    return input_->training_picture(feed, step, position);
  }

  std::vector<Picture> examples(const Details& details) const override {
    constexpr Index kSide = 256;
    const data::Split& split = input_->split("val");
    const std::vector<std::string>& names = input_->dataset()->class_names();
    std::vector<Picture> all;
    for (const auto& [sample, top] : details.examples) {
      const std::int32_t truth = split.column("label")[sample];
      all.push_back(
          {pictures::with_classes(pictures::scene_of(split.image(sample), kSide), top, names),
           top.front().label == truth ? fmt::format("Right: {}", names.at(truth))
                                      : fmt::format("Wrong: {}, taken for {}", names.at(truth),
                                                    names.at(top.front().label))});
    }
    return all;
  }

 private:
  const LabelledImages* input_;
};

}  // namespace

std::shared_ptr<const Predictor> predictor(const LabelledImages& images) {
  return std::make_shared<ClassPredictor>(images);
}

std::shared_ptr<const Illustrator> illustrator(const LabelledImages& images) {
  return images.dataset() == nullptr ? nullptr : std::make_shared<ClassIllustrator>(images);
}

}  // namespace lockstep::tasks::classify
