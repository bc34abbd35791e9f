#include "tasks/detect/evaluation.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/examples.hpp"

namespace lockstep::tasks::detect {
namespace {

constexpr Index kFloatsPerDetection = sizeof(Detection) / sizeof(float);

NmsOptions nms_options(const config::Recipe& recipe, Index keep) {
  using enum NmsOptions::Kind;
  const std::map<std::string, NmsOptions::Kind> kinds{
      {"greedy", greedy}, {"diou", diou}, {"matrix", matrix}, {"none", none}};
  const auto number = [&](const char* key) { return static_cast<float>(recipe.number(key)); };
  return {.kind = kinds.at(recipe.text("nms.kind")),
          .min_score = number("nms.min_score"),
          .top = recipe.integer("nms.top"),
          .iou = number("nms.iou"),
          .beta = number("nms.beta"),
          .post_score = number("nms.post_score"),
          .sigma = recipe.has("nms.sigma") ? std::optional(number("nms.sigma")) : std::nullopt,
          .add_pixel = recipe.flag("nms.add_pixel"),
          .clip = recipe.flag("nms.clip"),
          .keep = recipe.has("nms.keep") ? recipe.integer("nms.keep") : keep};
}

/// A row of Detections for each image. A score of 0 marks the padding.
Tensor detect_all(Evaluator& evaluator, const Images& images, const Viewer& viewer) {
  const auto digest = [&](Index sample, std::span<const float> candidates, std::span<float> kept) {
    const auto found = viewer.detections(candidates, images.size_of(sample));
    std::ranges::copy(std::as_bytes(std::span(found)), std::as_writable_bytes(kept).begin());
  };
  return evaluator.predict(viewer.feed(images), images.size(), kCandidates,
                           viewer.most_detections() * kFloatsPerDetection, digest);
}

std::vector<ScoredImage> with_truths(const Tensor& detections, const data::Split& split,
                                     comm::World& world) {
  const auto rows = detections.as<Detection>();
  const Index width = std::ssize(rows) / split.size();
  std::vector<ScoredImage> images;
  for (Index sample = 0; sample < split.size(); ++sample) {
    world.poll();
    ScoredImage& image = images.emplace_back(ScoredImage{split.annotation(sample)});
    for (const Detection& detection : rows.subspan(sample * width, width)) {
      if (detection.score > 0) image.found.push_back(rounded(detection));
    }
  }
  return images;
}

void analyse_boxes(Evaluator& evaluator, const data::Dataset& dataset, const Tensor& detections,
                   const std::vector<ScoredImage>& images, double floor) {
  using enum analysis::Verdict;
  const auto rows = detections.as<Detection>();
  const Index width = std::ssize(rows) / std::ssize(images);
  std::vector<analysis::Comparison> compared;
  for (Index sample = 0; sample < std::ssize(images); ++sample) {
    evaluator.world().poll();
    std::vector<PredictedItem> found = items_of(rows.subspan(sample * width, width));
    if (is_example(sample, std::ssize(images))) evaluator.details().examples[sample] = found;
    compared.push_back(compare_boxes(images[sample].truth, std::move(found)));
  }
  analyse(evaluator, dataset, compared,
          {std::ssize(dataset.class_names()),
           {right, missed, false_alarm, wrong_class, loose, duplicate}},
          {.floor = floor, .usual = pictures::kLeastBoxScore});
}

ClassFigures score(const std::vector<ScoredImage>& images, Index classes,
                   const config::Recipe& recipe) {
  const std::map<std::string, VocRule> rules{{"voc11", VocRule::eleven_points},
                                             {"voc", VocRule::integral},
                                             {"paddle_integral", VocRule::plain_integral}};
  ClassFigures figures = coco_figures(images, classes);
  if (const auto rule = rules.find(recipe.text("eval.metric")); rule != rules.end()) {
    figures["mAP"] = voc_figures(images, classes, rule->second, recipe.number("eval.iou"));
  }
  return figures;
}

bool is_headline(const std::string& metric) {
  return metric == "AP" || metric == "AP50" || metric == "mAP";
}

/// A name and a number a line, in digits that read back as the same bits.
std::string means_as_text(const ClassFigures& figures) {
  std::string text;
  for (const auto& [name, values] : figures) {
    const double mean = defined_mean(values);
    if (std::isnan(mean) && !is_headline(name)) continue;
    text += fmt::format("{} {}\n", name, std::isnan(mean) ? 0 : mean);
  }
  return text;
}

}  // namespace

Viewer::Viewer(const config::Recipe& recipe, Index classes, Index keep)
    : classes_(classes),
      size_{recipe.integers("image.size")[0], recipe.integers("image.size")[1]},
      letterbox_(recipe.flag("image.letterbox")),
      filter_(data::filter_named(recipe.text("image.interpolation"))),
      nms_(nms_options(recipe, keep)) {}

void Viewer::narrow(float min_score, Index most) {
  nms_.min_score = std::max(nms_.min_score, std::nextafter(min_score, 0.0F));
  nms_.keep = std::min(nms_.keep, most);
}

float Viewer::least_score() const {
  return nms_.kind == NmsOptions::Kind::matrix ? nms_.post_score : nms_.min_score;
}

Framing Viewer::framing(data::ImageSize image) const {
  return letterbox_ ? letterboxed(image, size_) : stretched(image, size_);
}

void Viewer::draw(const io::Image& image, std::span<std::uint8_t> pixels) const {
  if (letterbox_) std::ranges::fill(pixels, kLetterboxGrey);
  data::warp(image,
             {.source = {{0, image.height}, {0, image.width}},
              .target = framing({image.height, image.width}).place,
              .filter = filter_},
             {pixels, size_});
}

ImagesFeed Viewer::feed(const Images& images) const {
  return {images, kChunk.samples, size_, std::bind_front(&Viewer::draw, this)};
}

std::vector<Detection> Viewer::detections(std::span<const float> candidates,
                                          data::ImageSize image) const {
  return suppress(candidates, classes_, framing(image), nms_);
}

std::vector<PredictedItem> items_of(std::span<const Detection> detections) {
  std::vector<PredictedItem> items;
  for (const auto& [box, score, label] : detections) {
    if (score > 0) items.push_back({label, score, {box.left, box.top, box.right, box.bottom}});
  }
  return items;
}

Found rounded(const Detection& detection) {
  const auto round = [](double pixels) { return std::round(pixels * 1000) / 1000; };
  const auto& [left, top, right, bottom] = detection.box;
  return {{round(left), round(top), round(double{right} - left), round(double{bottom} - top)},
          detection.score,
          detection.label};
}

analysis::Comparison compare_boxes(const data::Annotation& image,
                                   std::vector<PredictedItem> found) {
  constexpr double kLeastIou = 0.5;
  std::vector<analysis::Comparison::Truth> truths;
  for (const data::Object& object : image.objects) {
    const data::Box& box = object.box;
    truths.push_back({object.label,
                      {{box.left, box.top},
                       {box.right(), box.top},
                       {box.right(), box.bottom()},
                       {box.left, box.bottom()}},
                      !object.crowd && !object.difficult,
                      object.crowd});
  }
  std::vector<data::Box> boxes;
  boxes.reserve(found.size());
  for (const PredictedItem& item : found) {
    boxes.push_back(rounded({{item.box[0], item.box[1], item.box[2], item.box[3]}}).box);
  }
  const auto overlap = [&](Index box, Index truth) {
    return coco_overlap(boxes[box], image.objects[truth]);
  };
  return {image.file, std::move(truths), std::move(found), overlap, kLeastIou};
}

Metrics evaluate_detector(Evaluator& evaluator, const config::Recipe& recipe,
                          const data::Dataset& dataset, Index model_classes) {
  const data::Split& split = dataset.split("val");
  const Index classes = std::ssize(dataset.class_names());
  Viewer viewer(recipe, model_classes, detection_limit(split.most_objects()));
  viewer.keep_classes(classes);
  const Tensor detections = detect_all(evaluator, SplitImages(split), viewer);
  std::istringstream means(evaluator.world().on_root([&] {
    const std::vector<ScoredImage> images = with_truths(detections, split, evaluator.world());
    const ClassFigures figures = score(images, classes, recipe);
    Details& details = evaluator.details();
    for (const auto& [name, values] : figures) {
      if (is_headline(name)) details.per_class[name] = values;
    }
    details.files["detections.json"] = coco_json(images, dataset.class_ids());
    analyse_boxes(evaluator, dataset, detections, images, viewer.least_score());
    return means_as_text(figures);
  }));
  Metrics metrics;
  for (std::string name; means >> name;) means >> metrics[name];
  return metrics;
}

}  // namespace lockstep::tasks::detect
