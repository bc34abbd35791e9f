#pragma once

#include "lockstep/base/random.hpp"
#include "lockstep/data/augmentation.hpp"
#include "lockstep/io/image.hpp"

#include "data/augment/pillow.hpp"

namespace lockstep::data {

/// RandAugment's operations, in timm's order.
enum class RandOperation {
  autocontrast,
  equalize,
  invert,
  rotate,
  posterize,
  solarize,
  lift_shadows,
  colour,
  contrast,
  brightness,
  sharpness,
  shear_x,
  shear_y,
  shift_x,
  shift_y,
  count
};

/// `strength` is a tenth of the magnitude, with a sign that gives the direction, if there is one.
void apply_operation(io::Image& image, RandOperation operation, double strength,
                     pillow::Filter filter, const Colour& fill);

/// RandAugment (Cubuk et al., 2020), in timm's form.
void rand_augment(io::Image& image, const RandAugment& options, Interpolation interpolation,
                  Random& random);

}  // namespace lockstep::data
