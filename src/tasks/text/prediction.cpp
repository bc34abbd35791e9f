#include "tasks/text/prediction.hpp"

#include <algorithm>

#include "lockstep/tasks/illustrator.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "tasks/images.hpp"
#include "tasks/pictures/samples.hpp"
#include "tasks/text/evaluation.hpp"
#include "tasks/text/inputs.hpp"
#include "tasks/text/marks.hpp"
#include "tasks/text/metric.hpp"

namespace lockstep::tasks::text {
namespace {

class TextPredictor final : public Predictor {
 public:
  explicit TextPredictor(const Options& options) : options_(&options) {}

  OutputKind output_kind() const override { return OutputKind::polygons; }
  /// Each image has a lane of its own.
  Index chunk() const override { return 1; }

  std::vector<Prediction> predict(Evaluator& evaluator, const Images& images,
                                  const Wanted& /*wanted*/) const override {
    std::vector<Prediction> all(images.size());
    detect_text(evaluator, images, form_batches(image_sizes(images), options_->sizes), *options_,
                [&](Index image, const std::vector<Detection>& found) {
                  all[image].items = items_of(found);
                });
    return all;
  }

 private:
  const Options* options_;
};

/// None where the image shows as it is.
std::optional<data::Colour> tint_of(std::uint8_t marks) {
  if ((marks & kText) != 0) return pictures::kGreen;
  if ((marks & kCaredFor) == 0) return pictures::kRed;
  if ((marks & kNearText) != 0) return pictures::kBlue;
  return std::nullopt;
}

class TextIllustrator final : public Illustrator {
 public:
  TextIllustrator(const Options& options, const data::Dataset& dataset)
      : options_(&options), dataset_(&dataset) {}

  Picture training_sample(const data::Feed& feed, Index step, Index position) const override {
    auto [fields, image] = pictures::sample_of(feed, step, position, options_->statistics);
    const auto marks = fields.at("marks").as<std::uint8_t>();
    for (std::size_t i = 0; i < marks.size(); ++i) {
      std::uint8_t* pixel = &image.pixels[i * io::kChannels];
      if (options_->bgr) std::swap(pixel[0], pixel[2]);
      if (const auto tint = tint_of(marks[i])) {
        std::transform(tint->begin(), tint->end(), pixel, pixel,
                       [](int a, int b) { return static_cast<std::uint8_t>((a + b) / 2); });
      }
    }
    return {pictures::plain(pictures::scene_of(std::move(image), pictures::kReportSide)),
            "Green: cores of text. Blue: their borders. Red: ignored."};
  }

  std::vector<Picture> examples(const Details& details) const override {
    const data::Split& split = dataset_->split("val");
    std::vector<Picture> all;
    for (const auto& [sample, found] : details.examples) {
      const auto scene = pictures::scene_of(SplitImages(split), sample, pictures::kReportSide);
      all.push_back(compare_words(split.annotation(sample), found)
                        .draw(scene, details.errors.threshold.value(), {}));
    }
    return all;
  }

 private:
  const Options* options_;
  const data::Dataset* dataset_;
};

}  // namespace

std::shared_ptr<const Predictor> predictor(const Options& options) {
  return std::make_shared<TextPredictor>(options);
}

std::shared_ptr<const Illustrator> illustrator(const Options& options,
                                               const data::Dataset& dataset) {
  return std::make_shared<TextIllustrator>(options, dataset);
}

}  // namespace lockstep::tasks::text
