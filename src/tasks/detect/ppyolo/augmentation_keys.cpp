#include <algorithm>
#include <set>

#include "tasks/detect/ppyolo/keys.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

using config::flag;
using config::integer;
using config::integers;
using config::kOptional;
using config::number;
using config::numbers;

constexpr double kLargestSide = 8192;
constexpr std::size_t kMostSizes = 64;

std::vector<std::string> transform_words() {
  return {"mixup", "distort", "expand", "crop", "flip"};
}

std::vector<Transform> transforms_of(const config::Recipe& recipe) {
  const std::string key = "augment.transforms";
  std::vector<Transform> transforms;
  for (const std::string& word : recipe.texts(key)) {
    const auto transform = enumerator<Transform>(word, transform_words());
    expect(std::ranges::count(transforms, transform) == 0, recipe, key, "has " + word + " twice");
    expect(transform != Transform::mixup || transforms.empty(), recipe, key,
           "must have mixup first");
    transforms.push_back(transform);
  }
  return transforms;
}

data::Interval interval_of(const config::Recipe& recipe, const std::string& key) {
  const std::vector<double> ends = recipe.numbers(key);
  expect(ends[0] <= ends[1], recipe, key, "must have its smaller number first");
  return {ends[0], ends[1]};
}

Distortion distortion_of(const config::Recipe& recipe) {
  Distortion distortion{
      .model = enumerator<ColourModel>(recipe.text("augment.distort.model"), {"pillow", "linear"}),
      .probability = recipe.number("augment.distort.probability"),
      .shuffle = recipe.flag("augment.distort.shuffle"),
      .count = recipe.integer("augment.distort.count")};
  std::size_t property = 0;
  for (const char* name : {"brightness", "contrast", "saturation", "hue"}) {
    const std::string key = std::string("augment.distort.") + name;
    const auto [low, high] = interval_of(recipe, key);
    const double probability = recipe.numbers(key)[2];
    expect(probability >= 0 && probability <= 1, recipe, key, "must end in a probability");
    distortion.spans.at(property++) = {low, high, probability};
  }
  return distortion;
}

Cropping cropping_of(const config::Recipe& recipe) {
  Cropping cropping{.probability = recipe.number("augment.crop.probability"),
                    .overlaps = recipe.numbers("augment.crop.overlaps"),
                    .allow_whole = recipe.flag("augment.crop.allow_whole"),
                    .attempts = recipe.integer("augment.crop.attempts"),
                    .scale = interval_of(recipe, "augment.crop.scale"),
                    .cover_all = recipe.flag("augment.crop.cover_all"),
                    .over_box = recipe.flag("augment.crop.over_box")};
  const std::string key = "augment.crop.aspect";
  const std::size_t ends = recipe.numbers(key).size();
  expect(ends == 0 || ends == 2, recipe, key, "needs two numbers, or none");
  if (ends == 2) cropping.aspect = interval_of(recipe, key);
  return cropping;
}

std::vector<data::ImageSize> sizes_of(const Setup& setup) {
  const config::Recipe& recipe = *setup.recipe;
  const std::vector<Index> heights = recipe.integers("augment.sizes");
  std::vector<Index> widths = recipe.integers("augment.widths");
  if (widths.empty()) widths = heights;
  expect(widths.size() == heights.size(), recipe, "augment.widths",
         "needs a width for each of augment.sizes");
  std::set<std::pair<Index, Index>> by_area;
  for (std::size_t i = 0; i < heights.size(); ++i) {
    by_area.emplace(heights[i] * widths[i], heights[i]);
  }
  expect(by_area.size() <= kMostSizes, recipe, "augment.sizes",
         "may have at most " + std::to_string(kMostSizes) + " sizes, as each needs a plan");
  std::vector<data::ImageSize> sizes;
  sizes.reserve(by_area.size());
  for (const auto& [area, height] : by_area) sizes.push_back({height, area / height});
  if (sizes.empty()) sizes.push_back(setup.size);
  return sizes;
}

}  // namespace

std::vector<config::Key> augmentation_keys() {
  const auto span = [](const std::string& name, const char* fallback, const char* help) {
    return numbers("augment.distort." + name, fallback, help).of_length(3).between(-256, 256);
  };
  return {
      number("sampler.background", "1",
             "The largest share of the training images that have no objects. Others of those are "
             "left out.")
          .between(0, 1),
      config::texts("augment.transforms", "[mixup, distort, expand, crop, flip]",
                    "What happens to a training image, in order.")
          .one_of(transform_words()),
      numbers("augment.mixup.beta", "[1.5, 1.5]", "The beta distribution of the images' shares.")
          .of_length(2)
          .between(1e-3, 1e3),
      integer("augment.mixup.epochs", kOptional, "Mixup ends after so many.").at_least(0),
      number("augment.distort.probability", "1", "The probability of distorting colours at all.")
          .between(0, 1),
      config::text("augment.distort.model", "pillow",
                   "Pillow's enhancers, or the static graphs' arithmetic.")
          .one_of({"pillow", "linear"}),
      span("brightness", "[0.5, 1.5, 0.5]", "The least and most factor, and the probability."),
      span("contrast", "[0.5, 1.5, 0.5]", "The least and most factor, and the probability."),
      span("saturation", "[0.5, 1.5, 0.5]", "The least and most factor, and the probability."),
      span("hue", "[-18, 18, 0.5]",
           "The least and most shift, on a circle of 256, and the probability."),
      flag("augment.distort.shuffle", "true",
           "Whether the four distortions come in a random order."),
      integer("augment.distort.count", "4", "How many of the four distortions are tried.")
          .between(0, 4),
      number("augment.expand.probability", "0.5",
             "The probability of placing the image on a larger canvas.")
          .between(0, 1),
      number("augment.expand.ratio", "4",
             "The most by which the canvas's sides exceed the image's, as a factor.")
          .between(1, 100),
      numbers("augment.expand.fill", "[123.675, 116.28, 103.53]",
              "The canvas's colour; white is 255.")
          .of_length(3)
          .between(0, 255),
      number("augment.crop.probability", "1", "The probability of trying to crop.").between(0, 1),
      numbers("augment.crop.overlaps", "[0, 0.1, 0.3, 0.5, 0.7, 0.9]",
              "Tried in a random order: the IoU that the crop must have with a box.")
          .between(0, 1),
      flag("augment.crop.allow_whole", "true",
           "Whether the whole image is one more choice beside the overlaps."),
      integer("augment.crop.attempts", "50", "The crops that are tried for each overlap.")
          .between(0, 1000),
      numbers("augment.crop.scale", "[0.3, 1]", "The least and most of the crop's sides.")
          .of_length(2)
          .between(1e-3, 1),
      numbers("augment.crop.aspect", "[0.5, 2]",
              "The crop's share of the width over its share of the height; [] draws the two "
              "independently.")
          .between(1e-3, 1e3),
      flag("augment.crop.cover_all", "false", "Every box must reach the overlap."),
      flag("augment.crop.over_box", "false", "Overlap is a share of the box, not of the union."),
      number("augment.flip", "0.5", "The probability of a horizontal flip.").between(0, 1),
      integers("augment.sizes", "[]", "Each batch takes one of these sides; if none, image.size.")
          .between(1, kLargestSide),
      integers("augment.widths", "[]",
               "A width for each of `augment.sizes`, unless they are square.")
          .between(1, kLargestSide),
      config::texts("augment.interpolations", "[nearest, linear, area, cubic, lanczos]",
                    "Each batch is resized with one of these.")
          .one_of(data::filter_names()),
  };
}

Augmentation augmentation_of(const Setup& setup) {
  const config::Recipe& recipe = *setup.recipe;
  const std::vector<double> beta = recipe.numbers("augment.mixup.beta");
  Augmentation how{.seed = setup.seed,
                   .transforms = transforms_of(recipe),
                   .mixup_alpha = beta[0],
                   .mixup_beta = beta[1],
                   .distortion = distortion_of(recipe),
                   .expansion = {recipe.number("augment.expand.probability"),
                                 recipe.number("augment.expand.ratio")},
                   .cropping = cropping_of(recipe),
                   .flip = recipe.number("augment.flip"),
                   .sizes = sizes_of(setup)};
  if (setup.train != nullptr) {
    how.images = chosen_images(*setup.train, recipe.number("sampler.background"), setup.seed);
  }
  if (recipe.has("augment.mixup.epochs")) how.mixup_epochs = recipe.integer("augment.mixup.epochs");
  std::ranges::transform(recipe.numbers("augment.expand.fill"), how.fill.begin(),
                         [](double value) { return static_cast<std::uint8_t>(value); });
  for (const std::string& word : recipe.texts("augment.interpolations")) {
    how.filters.push_back(data::filter_named(word));
  }
  expect(!how.filters.empty(), recipe, "augment.interpolations", "needs at least one");
  return how;
}

}  // namespace lockstep::tasks::detect::ppyolo
