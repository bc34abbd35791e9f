#include "tasks/detect/keys.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/data/dataset.hpp"

#include "tasks/detect/detector.hpp"
#include "tasks/detect/nms.hpp"
#include "tasks/input_keys.hpp"

namespace lockstep::tasks::detect {
namespace {

using config::flag;
using config::integer;
using config::kOptional;
using config::number;
using config::text;

constexpr double kLargestSide = 8192;
/// COCO's images hold up to 93.
constexpr Index kObjectsWithoutData = 100;

std::vector<config::Key> choice_keys() {
  const std::vector<Family> all = families();
  std::vector<std::string> names;
  std::vector<std::string> backbones;
  for (const Family& family : all) {
    names.push_back(family.name);
    std::ranges::copy_if(
        family.backbone.choices, std::back_inserter(backbones),
        [&](const auto& name) { return std::ranges::count(backbones, name) == 0; });
  }
  return {text("model.family", kOptional,
               "The kind of detector, with keys of its own; if not set, the backbone's.")
              .one_of(names),
          text("model.backbone", all.front().backbone.fallback, "The network; see each family.")
              .one_of(backbones)};
}

std::vector<config::Key> data_keys() {
  std::vector<config::Key> keys =
      annotation_keys("a COCO file, a list of VOC images, or a folder of VOC files");
  keys.push_back(
      text("data.class_list", kOptional,
           "A file of the classes, one a line: for VOC, and for weights without a dataset."));
  return keys;
}

std::vector<config::Key> input_keys() {
  return {
      config::integers("image.size", "[416, 416]", "Height and width of the model's input.")
          .of_length(2)
          .between(1, kLargestSide),
      text("image.interpolation", "linear", "How evaluation resizes images, as by OpenCV.")
          .one_of({"nearest", "linear", "area", "cubic", "lanczos"}),
      flag("image.letterbox", "false",
           "Keep an image's proportions, between grey bars, instead of stretching it."),
      integer("augment.max_boxes", kOptional,
              "The most boxes in a training sample; if not set, as many as the data has.")
          .between(1, kMostBoxes),
  };
}

std::vector<config::Key> output_keys() {
  return {
      text("nms.kind", "greedy", "How overlapping boxes of a class are thinned out.")
          .one_of({"greedy", "diou", "matrix", "none"}),
      number("nms.min_score", "0.005", "Only boxes that score more take part.").between(0, 1),
      integer("nms.top", "0", "The most boxes of each class that take part; 0 for all.")
          .at_least(0),
      number("nms.iou", "0.45", "For `greedy` and `diou`: more overlap than this suppresses a box.")
          .between(0, 1),
      number("nms.beta", "0.6", "For `diou`: the exponent of the distance of the centres.")
          .above(0),
      number("nms.post_score", "0.01", "For `matrix`: a box must still score more after its decay.")
          .between(0, 1),
      number("nms.sigma", kOptional, "For `matrix`: a Gaussian decay, instead of the linear one.")
          .above(0),
      flag("nms.add_pixel", "false", "Corners are pixels, so the sides of overlaps gain one."),
      flag("nms.clip", "false",
           "Before NMS, clip boxes to between 0 and size - 1, as Paddle does."),
      integer("nms.keep", kOptional,
              "The most detections in an image; if not set, as many as the data needs.")
          .between(1, kMostBoxes),
      text("eval.metric", "coco",
           "What decides the best checkpoint: COCO's AP or AP50, or a VOC mAP, reported as `mAP`.")
          .one_of({"coco", "coco50", "voc11", "voc", "paddle_integral"}),
      number("eval.iou", "0.5", "For the VOC metrics: a match must overlap more than this.")
          .at_least(0)
          .below(1),
  };
}

}  // namespace

std::vector<config::Key> keys() {
  std::vector<config::Key> all = data_keys();
  std::ranges::move(choice_keys(), std::back_inserter(all));
  std::ranges::move(input_keys(), std::back_inserter(all));
  std::ranges::move(statistics_keys("[0, 0, 0]", "[1, 1, 1]"), std::back_inserter(all));
  std::ranges::move(output_keys(), std::back_inserter(all));
  return all;
}

std::vector<FamilyKeys> family_keys() {
  const std::vector<config::Key> shared = keys();
  std::vector<FamilyKeys> all;
  for (const Family& family : families()) {
    FamilyKeys& own =
        all.emplace_back(FamilyKeys{family.name, family.keys, family.backbone_defaults});
    own.keys.insert(own.keys.begin(), family.backbone);
    for (const auto& [name, fallback] : family.defaults) {
      const auto key = std::ranges::find(shared, name, &config::Key::name);
      if (key == shared.end()) throw Failure("{} has a default for no key: {}", family.name, name);
      own.keys.emplace_back(*key).fallback = fallback;
    }
  }
  return all;
}

std::vector<config::Dependence> dependences(const config::Conditions& when) {
  const auto listed = [&](std::string_view transform) {
    constexpr const char* kList = "augment.transforms";
    // Darknet's augmentation has no such list.
    return config::Condition{
        !when.recipe->has(kList) || std::ranges::count(when.recipe->texts(kList), transform) > 0,
        fmt::format("{} has {}", kList, transform)};
  };
  return {
      {{"augment.multiscale_every", "augment.multiscale_unit", "augment.largest_steps"},
       when.above(1, {"augment.multiscale"})},
      {{"augment.mixup."}, listed("mixup")},
      {{"augment.distort."}, listed("distort")},
      {{"augment.expand."}, listed("expand")},
      {{"augment.crop."}, listed("crop")},
      {{"augment.flip"}, listed("flip")},
      {{"loss.iou."}, when.positive({"loss.iou.weight"})},
      {{"loss.iou_aware."}, when.given({"model.iou_aware"})},
      {{"distill.teacher"}, when.positive({"distill.weight"})},
      {{"eval.iou"}, when.is("eval.metric", {"voc11", "voc", "paddle_integral"})},
      {{"nms.iou"}, when.is("nms.kind", {"greedy", "diou"})},
      {{"nms.beta"}, when.is("nms.kind", {"diou"})},
      {{"nms.post_score", "nms.sigma"}, when.is("nms.kind", {"matrix"})},
  };
}

void name_files(const config::Recipe& recipe, data::PackOptions& options) {
  name_annotation_files(recipe, options);
  if (recipe.has("data.class_list")) {
    options.annotation_files.class_list = recipe.text("data.class_list");
  }
}

Setup setup_for(const config::Recipe& recipe, const Problem& problem) {
  const std::vector<Index> size = recipe.integers("image.size");
  Setup setup{.recipe = &recipe,
              .classes = problem.classes,
              .size = {size[0], size[1]},
              .seed = static_cast<std::uint64_t>(recipe.integer("seed"))};
  if (problem.dataset != nullptr && problem.dataset->has("train")) {
    setup.train = &problem.dataset->split("train");
  }
  setup.statistics = pixel_statistics(recipe);
  return setup;
}

Index Setup::capacity(Index images) const {
  const Index objects = train == nullptr ? kObjectsWithoutData : train->most_objects();
  const Index needed = std::max<Index>(1, images * objects);
  return recipe->has("augment.max_boxes") ? std::min(needed, recipe->integer("augment.max_boxes"))
                                          : needed;
}

}  // namespace lockstep::tasks::detect
