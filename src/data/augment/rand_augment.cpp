#include "data/augment/rand_augment.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::data {

void apply_operation(io::Image& image, RandOperation operation, double strength,
                     pillow::Filter filter, const Colour& fill) {
  const auto part_of = [&](int most) { return static_cast<int>(std::abs(strength) * most); };
  const double factor = std::max(0.1, 1 + strength * 0.9);
  const double shear = strength * 0.3;
  const auto shift = [&](Index extent) { return strength * 0.45 * static_cast<double>(extent); };
  const auto move = [&](const pillow::Affine& map) { pillow::transform(image, map, filter, fill); };
  switch (operation) {
    case RandOperation::autocontrast:
      return pillow::autocontrast(image);
    case RandOperation::equalize:
      return pillow::equalize(image);
    case RandOperation::invert:
      return pillow::invert(image);
    case RandOperation::rotate:
      return pillow::rotate(image, strength * 30, filter, fill);
    case RandOperation::posterize:
      return pillow::posterize(image, 4 - part_of(4));
    case RandOperation::solarize:
      return pillow::solarize(image, 256 - part_of(256));
    case RandOperation::lift_shadows:
      return pillow::lift_shadows(image, part_of(110));
    case RandOperation::colour:
      return pillow::scale_saturation(image, factor);
    case RandOperation::contrast:
      return pillow::scale_contrast(image, factor);
    case RandOperation::brightness:
      return pillow::scale_brightness(image, factor);
    case RandOperation::sharpness:
      return pillow::scale_sharpness(image, factor);
    case RandOperation::shear_x:
      return move({1, shear, 0, 0, 1, 0});
    case RandOperation::shear_y:
      return move({1, 0, 0, shear, 1, 0});
    case RandOperation::shift_x:
      return move({1, 0, shift(image.width), 0, 1, 0});
    case RandOperation::shift_y:
      return move({1, 0, 0, 0, 1, shift(image.height)});
    case RandOperation::count:
      break;
  }
}

void rand_augment(io::Image& image, const RandAugment& options, Interpolation interpolation,
                  Random& random) {
  constexpr double kMostMagnitude = 10;
  const auto filter =
      interpolation == Interpolation::bicubic ? pillow::Filter::bicubic : pillow::Filter::bilinear;
  for (Index i = 0; i < options.operations; ++i) {
    const auto operation =
        static_cast<RandOperation>(random.below(static_cast<Index>(RandOperation::count)));
    if (!random.chance(0.5)) continue;
    const double magnitude = options.magnitude + options.deviation * random.normal();
    const double strength = std::clamp(magnitude / kMostMagnitude, 0.0, 1.0);
    apply_operation(image, operation, random.chance(0.5) ? strength : -strength, filter,
                    options.fill);
  }
}

}  // namespace lockstep::data
