#pragma once

#include <cstdint>

#include "lockstep/base/shape.hpp"
#include "lockstep/data/resample.hpp"
#include "lockstep/data/view.hpp"

namespace lockstep::data {

struct Interval {
  double low = 0;
  double high = 0;
};

/// How a training image is made, in this order. The ranges and their defaults are torchvision's.
struct TrainingOptions {
  ImageSize size;
  Interpolation interpolation = Interpolation::bicubic;

  /// Resize a random part of the image instead of all of it.
  bool resized_crop = false;
  Interval crop_scale{0.08, 1};
  /// Width over height.
  Interval crop_ratio{3.0 / 4, 4.0 / 3};

  /// Black pixels added on each side before a random crop back to `size`.
  Index pad = 0;
  double flip_probability = 0;

  double erase_probability = 0;
  Interval erase_area{0.02, 0.33};
  /// Height over width.
  Interval erase_aspect{0.3, 3.3};
};

/// Throw BadInput for values that make no sense.
void check(ImageSize size);
void check(const TrainingOptions& options);

/// The part of an image that RandomResizedCrop takes.
Rectangle draw_crop(const TrainingOptions& options, ImageSize image, std::uint64_t seed, Index step,
                    Index position);

/// Shift, flip and erasing. Each has its own draws, so turning one on leaves the others as they
/// are.
View draw_view(const TrainingOptions& options, std::uint64_t seed, Index step, Index position);

}  // namespace lockstep::data
