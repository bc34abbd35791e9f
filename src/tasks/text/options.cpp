#include "tasks/text/options.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/model_keys.hpp"

#include "tasks/augmentation_keys.hpp"
#include "tasks/input_keys.hpp"

namespace lockstep::tasks::text {
namespace {

using config::flag;
using config::integer;
using config::integers;
using config::Key;
using config::kOptional;
using config::number;
using config::numbers;
using config::Recipe;

std::vector<Key> input_keys() {
  return {
      integers("image.size", "[640, 640]", "Height and width in training; multiples of 32.")
          .of_length(2)
          .between(kStride, kLargestSide),
      config::text("image.channels", "rgb",
                   "The order of the colour channels, also in image.mean and image.std.")
          .one_of({"rgb", "bgr"})
          .binds_weights(),
      number("augment.flip", "0.5", "The probability of a horizontal flip.").between(0, 1),
      numbers("augment.rotate", "[-10, 10]", "The least and most degrees of a turn.")
          .of_length(2)
          .between(-180, 180),
      numbers("augment.scale", "[0.5, 3]", "The least and most that the image is enlarged by.")
          .of_length(2)
          .between(0.01, 16),
      config::text("augment.crop", "between_words",
                   "A part that cuts no word, scaled to fit; or a window of image.size, unscaled.")
          .one_of({"between_words", "window"}),
      integer("augment.crop_tries", "50",
              "For `between_words`: the attempts before the whole image is taken.")
          .between(0, 1000),
      number("augment.crop_side", "0.1", "For `between_words`: the least share of each side.")
          .between(0, 1),
      number("augment.on_text", "0.75", "For `window`: the probability that it is put on a word.")
          .between(0, 1),
      number("targets.shrink_ratio", "0.4", "The r by which a word shrinks to its core.")
          .at_least(0.05)
          .below(1),
      number("targets.min_size", "8", "Text of fewer pixels, across or down, is ignored.")
          .at_least(0),
      numbers("targets.threshold", "[0.3, 0.7]",
              "The threshold map's value far from the edge of a word, and on it.")
          .of_length(2)
          .between(0, 1),
      flag("targets.threshold_first", "false",
           "As in PaddleOCR, small and unclamped polygons enter the threshold map too."),
  };
}

std::vector<Key> model_keys() {
  return {
      nn::backbone_key("resnet18"),
      integer("model.width", "64", "For a backbone with this key: the first stage's channels.")
          .between(2, 256),
      number("model.scale", "0.5", "For a backbone with this key: multiplies every width.")
          .between(0.05, 4),
      flag("model.deformable", "false", "For a backbone with this key: DCNv2 in stages 3 to 5."),
      integer("model.fpn_channels", "256", "A multiple of 4; the heads have a quarter of them.")
          .between(4, 2048),
      config::text("loss.probability.kind", "mined",
                   "Cross-entropy of the text and the hardest background, or Dice's loss, which "
                   "is the default without model.weights.")
          .one_of({"mined", "dice"}),
      number("loss.probability.weight", "5",
             "Multiplies the probability map's loss; the paper's alpha.")
          .at_least(0),
      number("loss.negative_ratio", "3", "For `mined`: background pixels for each of text.")
          .between(0, 1e6),
      number("loss.threshold.weight", "10", "Multiplies the threshold map's L1 loss.").at_least(0),
      number("loss.steepness", "50", "The k of the differentiable binarisation.").between(0, 1000),
  };
}

std::vector<Key> output_keys() {
  return {
      integer("eval.short_side", "736", "An image with a shorter side is enlarged to it.")
          .between(0, kLargestSide),
      integer("eval.long_side", kOptional, "An image that then has a longer side is shrunk to it.")
          .between(kStride, kLargestSide),
      integers("eval.size", kOptional,
               "One height and width for all images, in place of the short and long side.")
          .of_length(2)
          .between(kStride, kLargestSide),
      integer("eval.max_pixels", "4194304",
              "The most in one pass, which bounds memory. Larger images are shrunk to fit.")
          .between(kStride * kStride, kLargestSide * kLargestSide),
      integer("eval.batch", "8", "The most images of one size in a pass. It changes no result.")
          .between(1, 256),
      config::text("output.shape", "boxes", "Turned rectangles, or polygons for curved text.")
          .one_of({"boxes", "polygons"}),
      number("output.threshold", "0.3", "Pixels with a higher probability are text.").between(0, 1),
      flag("output.dilate", "false", "Thicken the regions of text by a pixel."),
      integer("output.max_contours", kOptional,
              "The most outlines examined in an image; if not set, all.")
          .at_least(1),
      number("output.min_score", "0.7", "The least mean probability within an outline.")
          .between(0, 1),
      number("output.unclip", "1.5", "An outline grows by this times its area over its perimeter.")
          .between(0, 100),
  };
}

Index multiple_of(Index divisor, Index value, const Recipe& recipe, std::string_view key) {
  if (value % divisor == 0) return value;
  throw BadInput("{}: {} has {}, which is no multiple of {}. Try {}.", recipe.origin(key), key,
                 value, divisor, round_up(value, divisor));
}

ImageSize size_at(const Recipe& recipe, std::string_view key) {
  const std::vector<Index> sides = recipe.integers(key);
  return {multiple_of(kStride, sides[0], recipe, key), multiple_of(kStride, sides[1], recipe, key)};
}

NetworkOptions network_options(const Recipe& recipe) {
  const std::string_view fpn = "model.fpn_channels";
  config::Setting deformable{"model.deformable", {}, recipe.origin("model.deformable")};
  if (recipe.flag(deformable.key)) deformable.value = {.items = {"3", "4", "5"}, .list = true};
  return {.recipe = &recipe,
          .backbone = nn::make_backbone(recipe, {deformable}),
          .fpn_channels = multiple_of(4, recipe.integer(fpn), recipe, fpn)};
}

SizeRule size_rule(const Recipe& recipe) {
  SizeRule rule{.short_side = recipe.integer("eval.short_side"),
                .max_pixels = recipe.integer("eval.max_pixels"),
                .batch = recipe.integer("eval.batch")};
  if (recipe.has("eval.long_side")) rule.long_side = recipe.integer("eval.long_side");
  if (!recipe.has("eval.size")) return rule;
  rule.fixed = size_at(recipe, "eval.size");
  if (const Index pixels = rule.fixed->height * rule.fixed->width; pixels > rule.max_pixels) {
    throw BadInput("{}: eval.size has {} pixels. Raise eval.max_pixels to that.",
                   recipe.origin("eval.size"), pixels);
  }
  return rule;
}

}  // namespace

std::vector<Key> keys() {
  std::vector<Key> all;
  for (const std::vector<Key>& some :
       {annotation_keys("a PaddleOCR list, a PytorchOCR JSON file, or a folder of ICDAR files"),
        statistics_keys(kImageNetMean, kImageNetStd), input_keys(), model_keys(), output_keys()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

std::vector<config::Dependence> dependences(const config::Conditions& when) {
  return {
      {{"augment.crop_tries", "augment.crop_side"}, when.is("augment.crop", {"between_words"})},
      {{"augment.on_text"}, when.is("augment.crop", {"window"})},
      {{"model.width"}, when.is("model.backbone", backbones_with("model.width"))},
      {{"model.scale"}, when.is("model.backbone", backbones_with("model.scale"))},
      {{"loss.negative_ratio"}, when.is("loss.probability.kind", {"mined"})},
      {{"eval.short_side", "eval.long_side"},
       {!when.recipe->has("eval.size"), "eval.size is null"}},
  };
}

Options read_options(const Recipe& recipe) {
  const auto single = [&](const char* key) { return static_cast<float>(recipe.number(key)); };
  const data::Interval threshold = interval(recipe, "targets.threshold");
  return {.seed = static_cast<std::uint64_t>(recipe.integer("seed")),
          .batch = recipe.integer("batch"),
          .statistics = pixel_statistics(recipe),
          .bgr = recipe.text("image.channels") == "bgr",
          .augment = {.size = size_at(recipe, "image.size"),
                      .flip = recipe.number("augment.flip"),
                      .degrees = interval(recipe, "augment.rotate"),
                      .scale = interval(recipe, "augment.scale"),
                      .crop = recipe.text("augment.crop") == "window" ? Crop::window
                                                                      : Crop::between_words,
                      .tries = recipe.integer("augment.crop_tries"),
                      .least_side = recipe.number("augment.crop_side"),
                      .on_text = recipe.number("augment.on_text")},
          .targets = {.shrink_ratio = recipe.number("targets.shrink_ratio"),
                      .min_size = recipe.number("targets.min_size"),
                      .threshold_low = threshold.low,
                      .threshold_high = threshold.high,
                      .threshold_first = recipe.flag("targets.threshold_first")},
          .network = network_options(recipe),
          .loss = {.mining = recipe.text("loss.probability.kind") == "mined",
                   .negative_ratio = recipe.number("loss.negative_ratio"),
                   .probability_weight = single("loss.probability.weight"),
                   .threshold_weight = single("loss.threshold.weight"),
                   .steepness = single("loss.steepness")},
          .sizes = size_rule(recipe),
          .detection = {.threshold = single("output.threshold"),
                        .min_score = recipe.number("output.min_score"),
                        .unclip = recipe.number("output.unclip"),
                        .most_contours = recipe.has("output.max_contours")
                                             ? recipe.integer("output.max_contours")
                                             : kAllContours,
                        .polygons = recipe.text("output.shape") == "polygons",
                        .dilate = recipe.flag("output.dilate")}};
}

}  // namespace lockstep::tasks::text
