#include "tasks/augmentation_keys.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"

#include "tasks/input_keys.hpp"

namespace lockstep::tasks {
namespace {

data::Form form(const config::Recipe& recipe, std::string_view key) {
  return recipe.text(key) == "2020" ? data::Form::of_2020 : data::Form::current;
}

/// In the order of data::PadMode.
std::vector<std::string> pad_modes() {
  return {"constant", "edge", "reflect", "symmetric"};
}

data::PadMode pad_mode(const config::Recipe& recipe) {
  const std::vector<std::string> names = pad_modes();
  return static_cast<data::PadMode>(std::ranges::find(names, recipe.text("augment.pad_mode")) -
                                    names.begin());
}

data::Colour colour(const config::Recipe& recipe, std::string_view key) {
  data::Colour levels{};
  std::ranges::transform(recipe.numbers(key), levels.begin(), [](double share) {
    return static_cast<std::uint8_t>(std::lround(255 * share));
  });
  return levels;
}

/// Nothing if the device can erase: it writes the mean, and comes after any patch.
std::optional<data::Colour> erase_colour(const config::Recipe& recipe) {
  const data::Colour mean = colour(recipe, "image.mean");
  const data::Colour wanted =
      recipe.has("augment.erase_value") ? colour(recipe, "augment.erase_value") : mean;
  if (wanted == mean && recipe.number("augment.patch") == 0) return std::nullopt;
  return wanted;
}

}  // namespace

std::vector<config::Key> augmentation_keys() {
  using config::number;
  using config::numbers;
  using config::text;
  const auto probability = [](const std::string& name, const std::string& of) {
    return number(name, "0", "The probability of " + of + ".").between(0, 1);
  };
  return {
      probability("augment.auto", "AutoAugment's ImageNet policy"),
      text("augment.auto_form", "current",
           "AutoAugment's strengths: as in fast-reid today, or in 2020.")
          .one_of({"current", "2020"}),
      number("augment.auto_decay_steps", config::kOptional,
             "AutoAugment's probability falls by a factor of e in this many steps.")
          .above(0),
      config::flag("augment.resized_crop", "false", "Train on a random part of each image."),
      config::integers(
          "augment.crop_from", config::kOptional,
          "The height and width that the image is stretched to before the random crop.")
          .of_length(2)
          .between(1, kLargestSide),
      numbers("augment.crop_area", "[0.08, 1]",
              "The least and most of the image that the random crop covers.")
          .of_length(2)
          .above(0)
          .at_most(1),
      numbers("augment.crop_ratio", "[0.75, 1.3333333333333333]",
              "The least and most of the random crop's width over its height.")
          .of_length(2)
          .between(1e-3, 1e3),
      config::integer("augment.pad", "0", "Pixels added on each side before a random crop.")
          .between(0, kLargestSide),
      text("augment.pad_mode", "constant",
           "What fills the padding, as in torchvision; constant is black.")
          .one_of(pad_modes()),
      probability("augment.flip", "a horizontal flip"),
      probability("augment.vertical_flip", "a vertical flip"),
      number("augment.rand_magnitude", config::kOptional,
             "Apply RandAugment in timm's increasing form, at this magnitude.")
          .between(0, 10),
      number("augment.rand_deviation", "0.5", "The standard deviation of RandAugment's magnitude.")
          .between(0, 10),
      config::integer("augment.rand_operations", "2",
                      "The operations that RandAugment draws. Each is applied half of the time.")
          .between(1, 16),
      probability("augment.jitter", "colour jitter"),
      number("augment.brightness", "0.15", "Jitter changes brightness by up to this share.")
          .between(0, 10),
      number("augment.contrast", "0.15", "Jitter changes contrast by up to this share.")
          .between(0, 10),
      number("augment.saturation", "0.1", "Jitter changes saturation by up to this share.")
          .between(0, 10),
      number("augment.hue", "0.1", "Jitter turns the hue by up to this much of a circle.")
          .between(0, 0.5),
      config::flag("augment.affine", "false", "Turn by up to 10 degrees, and scale by up to 10%."),
      probability("augment.mix", "AugMix"),
      text("augment.mix_form", "current", "AugMix's chains: as in fast-reid today, or as in 2020.")
          .one_of({"current", "2020"}),
      probability("augment.erase", "erasing a rectangle"),
      numbers("augment.erase_area", "[0.02, 0.33]", "The least and most of the image erased.")
          .of_length(2)
          .above(0)
          .at_most(1),
      text("augment.erase_form", "current",
           "The erased rectangle's proportions: torchvision's, as in fast-reid today, or mostly "
           "upright, as in 2020.")
          .one_of({"current", "2020"}),
      numbers("augment.erase_value", config::kOptional,
              "The erased rectangle's red, green and blue; white is 1. By default image.mean.")
          .of_length(3)
          .between(0, 1),
      probability("augment.patch", "pasting a patch of another training image")};
}

std::vector<config::Key> mixing_keys() {
  using config::number;
  return {
      number("augment.mixup", "0",
             "Blend pairs of images and their labels, by a share from Beta(α, α) with this α; 0 "
             "for no mixup.")
          .between(0, 100),
      number("augment.cutmix", "0", "The α of CutMix, which swaps a rectangle instead; 0 for none.")
          .between(0, 100),
      number("augment.mixup_probability", "1", "The probability that a batch gets mixup or CutMix.")
          .between(0, 1),
      number("augment.cutmix_share", "0.5",
             "With both, the share of those batches that get CutMix.")
          .between(0, 1)};
}

std::optional<data::ImageSize> image_size(const config::Recipe& recipe, std::string_view key) {
  if (!recipe.has(key)) return std::nullopt;
  const std::vector<Index> size = recipe.integers(key);
  return data::ImageSize{size[0], size[1]};
}

data::TrainingOptions training_options(const config::Recipe& recipe) {
  const std::vector<Index> size = recipe.integers("image.size");
  const bool bicubic = recipe.text("image.interpolation") == "bicubic";
  data::TrainingOptions options{
      .size = {size[0], size[1]},
      .interpolation = bicubic ? data::Interpolation::bicubic : data::Interpolation::bilinear,
      .auto_probability = recipe.number("augment.auto"),
      .auto_form = form(recipe, "augment.auto_form"),
      .resized_crop = recipe.flag("augment.resized_crop"),
      .crop_from = image_size(recipe, "augment.crop_from"),
      .crop_scale = interval(recipe, "augment.crop_area"),
      .crop_ratio = interval(recipe, "augment.crop_ratio"),
      .pad = recipe.integer("augment.pad"),
      .pad_mode = pad_mode(recipe),
      .flip_probability = recipe.number("augment.flip"),
      .vertical_flip_probability = recipe.number("augment.vertical_flip"),
      .jitter_probability = recipe.number("augment.jitter"),
      .jitter = {recipe.number("augment.brightness"), recipe.number("augment.contrast"),
                 recipe.number("augment.saturation"), recipe.number("augment.hue")},
      .affine = recipe.flag("augment.affine"),
      .mix_probability = recipe.number("augment.mix"),
      .mix_form = form(recipe, "augment.mix_form"),
      .erase_probability = recipe.number("augment.erase"),
      .erase_area = interval(recipe, "augment.erase_area"),
      .erase_form = form(recipe, "augment.erase_form"),
      .erase_colour = erase_colour(recipe),
      .patch_probability = recipe.number("augment.patch")};
  if (recipe.has("augment.auto_decay_steps")) {
    options.auto_decay_steps = recipe.number("augment.auto_decay_steps");
  }
  if (recipe.has("augment.rand_magnitude")) {
    options.rand = {recipe.integer("augment.rand_operations"),
                    recipe.number("augment.rand_magnitude"),
                    recipe.number("augment.rand_deviation"), colour(recipe, "image.mean")};
  }
  if (recipe.has("augment.mixup")) {
    options.mixing = {recipe.number("augment.mixup"), recipe.number("augment.cutmix"),
                      recipe.number("augment.mixup_probability"),
                      recipe.number("augment.cutmix_share"), recipe.integer("batch")};
  }
  if (options.erase_form == data::Form::of_2020) options.erase_aspect = {0.3, 1 / 0.3};
  data::check(options);
  return options;
}

}  // namespace lockstep::tasks
