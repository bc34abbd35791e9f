#include "tasks/augmentation_keys.hpp"

#include "lockstep/base/error.hpp"

namespace lockstep::tasks {
namespace {

data::Interval interval(const config::Recipe& recipe, std::string_view key) {
  const std::vector<double> ends = recipe.numbers(key);
  if (ends[0] > ends[1]) {
    throw BadInput("{}: {} must have its smaller number first", recipe.origin(key), key);
  }
  return {ends[0], ends[1]};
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
      text("augment.auto_form", "current", "Its strengths: as in fast-reid today, or in 2020.")
          .one_of({"current", "2020"}),
      number("augment.auto_decay_steps", config::kOptional,
             "Its probability falls by a factor of e in so many steps.")
          .above(0),
      config::flag("augment.resized_crop", "false", "Train on a random part of each image."),
      config::integers("augment.crop_from", config::kOptional,
                       "The height and width that the image is stretched to before that.")
          .of_length(2)
          .between(1, kLargestSide),
      numbers("augment.crop_area", "[0.08, 1]", "The least and most of the image in that part.")
          .of_length(2)
          .above(0)
          .at_most(1),
      numbers("augment.crop_ratio", "[0.75, 1.3333333333333333]",
              "The least and most of its width over its height.")
          .of_length(2)
          .between(1e-3, 1e3),
      config::integer("augment.pad", "0", "Pixels added on each side before a random crop.")
          .between(0, kLargestSide),
      text("augment.pad_mode", "constant", "What they hold, as in torchvision; constant is black.")
          .one_of({"constant", "edge", "reflect", "symmetric"}),
      probability("augment.flip", "a horizontal flip"),
      probability("augment.jitter", "colour jitter"),
      number("augment.brightness", "0.15", "It changes brightness by up to this share.")
          .between(0, 10),
      number("augment.contrast", "0.15", "Likewise contrast.").between(0, 10),
      number("augment.saturation", "0.1", "Likewise saturation.").between(0, 10),
      number("augment.hue", "0.1", "It turns the hue by up to this much of a circle.")
          .between(0, 0.5),
      config::flag("augment.affine", "false", "Turn by up to 10 degrees, and scale by up to 10%."),
      probability("augment.mix", "AugMix"),
      probability("augment.erase", "erasing a rectangle"),
      numbers("augment.erase_area", "[0.02, 0.33]", "The least and most of the image erased.")
          .of_length(2)
          .above(0)
          .at_most(1),
      text("augment.erase_form", "current",
           "Its proportions: torchvision's, as in fast-reid today, or mostly upright, as in 2020.")
          .one_of({"current", "2020"}),
      numbers("augment.erase_value", config::kOptional,
              "Its red, green and blue; white is 1. By default image.mean.")
          .of_length(3)
          .between(0, 1),
      probability("augment.patch", "pasting a patch of another training image")};
}

data::TrainingOptions training_options(const config::Recipe& recipe) {
  const std::vector<Index> size = recipe.integers("image.size");
  const bool bicubic = recipe.text("image.interpolation") == "bicubic";
  const data::TrainingOptions options{
      .size = {size[0], size[1]},
      .interpolation = bicubic ? data::Interpolation::bicubic : data::Interpolation::bilinear,
      .resized_crop = recipe.flag("augment.resized_crop"),
      .crop_scale = interval(recipe, "augment.crop_area"),
      .pad = recipe.integer("augment.pad"),
      .flip_probability = recipe.number("augment.flip"),
      .erase_probability = recipe.number("augment.erase"),
      .erase_area = interval(recipe, "augment.erase_area")};
  data::check(options);
  return options;
}

}  // namespace lockstep::tasks
