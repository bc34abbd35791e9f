#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>

#include "lockstep/base/random.hpp"
#include "lockstep/base/shape.hpp"
#include "lockstep/data/device_augmentation.hpp"
#include "lockstep/data/resample.hpp"

namespace lockstep::data {

struct Interval {
  double low = 0;
  double high = 0;
};

/// fast-reid has changed some of its augmentations since 2020.
enum class Form { current, of_2020 };

/// As torchvision's Pad; `constant` is black.
enum class PadMode { constant, edge, reflect, symmetric };

/// The largest changes of colour: brightness, contrast and saturation as a share of their values,
/// and hue as a share of a full turn.
struct Jitter {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;
};

using Colour = std::array<std::uint8_t, io::kChannels>;

/// timm's RandAugment, with the operations that grow stronger with the magnitude.
struct RandAugment {
  /// How many are drawn. Each is then applied half of the time.
  Index operations = 0;
  /// From 0 to 10.
  double magnitude = 9;
  double deviation = 0.5;
  /// For what a turn, shear or shift uncovers.
  Colour fill{};
};

/// timm's mixup and CutMix. A whole batch gets one of them, and one share.
struct Mixing {
  /// The parameters of the shares' beta distributions; 0 for none of that kind.
  double mixup = 0;
  double cutmix = 0;
  double probability = 1;
  /// The probability of CutMix, if there are both.
  double cutmix_share = 0.5;
  Index batch = 1;

  bool enabled() const { return mixup > 0 || cutmix > 0; }
  Index partner(Index position) const { return batch - 1 - position; }
};

/// How a training image is made, in this order. The ranges and their defaults are torchvision's.
struct TrainingOptions {
  ImageSize size;
  Interpolation interpolation = Interpolation::bicubic;

  double auto_probability = 0;
  Form auto_form = Form::current;
  /// In so many steps, the probability of AutoAugment falls by a factor of e.
  double auto_decay_steps = std::numeric_limits<double>::infinity();

  /// Resize a random part of the image instead of all of it.
  bool resized_crop = false;
  /// The size that the image is stretched to before the part is drawn.
  std::optional<ImageSize> crop_from;
  Interval crop_scale{0.08, 1};
  /// Width over height.
  Interval crop_ratio{3.0 / 4, 4.0 / 3};

  /// Pixels added on each side before a random crop back to `size`.
  Index pad = 0;
  PadMode pad_mode = PadMode::constant;
  double flip_probability = 0;
  double vertical_flip_probability = 0;

  RandAugment rand;
  double jitter_probability = 0;
  Jitter jitter;
  bool affine = false;
  double mix_probability = 0;
  Form mix_form = Form::current;

  double erase_probability = 0;
  Interval erase_area{0.02, 0.33};
  /// Height over width.
  Interval erase_aspect{0.3, 3.3};
  /// In 2020 the aspect was uniform, and not its logarithm.
  Form erase_form = Form::current;
  /// If set, the host erases. Otherwise the device does, with the pixel mean and after the patch.
  std::optional<Colour> erase_colour;

  double patch_probability = 0;
  Mixing mixing;
};

/// Throw BadInput for values that make no sense.
void check(ImageSize size);
void check(const TrainingOptions& options);

/// The part of an image that RandomResizedCrop takes.
Rectangle draw_crop(const TrainingOptions& options, ImageSize image, std::uint64_t seed, Index step,
                    Index position);

/// Draws the shift, flip and erasing. Each has its own random numbers, so turning one on leaves the
/// others as they are.
DeviceAugmentation draw_device_augmentation(const TrainingOptions& options, std::uint64_t seed,
                                            Index step, Index position);

/// The part of an image that a random patch is cut from; none if the image is too small.
std::optional<Rectangle> draw_patch(ImageSize image, Random& random);

double draw_beta(double alpha, double beta, Random& random);

/// How the images of one step are mixed with their partners.
struct BatchMix {
  /// The share of an image that is its own.
  double own = 1;
  /// The part that CutMix takes from the partner. Without one, the two are blended.
  std::optional<Rectangle> box;
};

BatchMix draw_mix(const TrainingOptions& options, std::uint64_t seed, Index step);

}  // namespace lockstep::data
