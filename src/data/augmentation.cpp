#include "lockstep/data/augmentation.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"

namespace lockstep::data {
namespace {

void check_probability(double value, std::string_view what) {
  if (value >= 0 && value <= 1) return;
  throw BadInput("the probability of {} is {}; it must be from 0 to 1", what, value);
}

void check_interval(Interval interval, std::string_view what, double most) {
  if (interval.low > 0 && interval.low <= interval.high && interval.high <= most) return;
  throw BadInput("the range of {} is [{}, {}]; it must be above 0, at most {}, and the lower first",
                 what, interval.low, interval.high, most);
}

Range draw_place(Index length, Index extent, Random& random) {
  const Index begin = random.below(extent - length + 1);
  return {begin, begin + length};
}

/// A rectangle of a uniform share of the area and a log-uniform width over height, anywhere in
/// `image`. Gives up if ten in a row exceed `largest`.
std::optional<Rectangle> draw_rectangle(ImageSize image, ImageSize largest, Interval share,
                                        Interval ratios, Random& random) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        static_cast<double>(image.height * image.width) * random.uniform(share.low, share.high);
    const double ratio = std::exp(random.uniform(std::log(ratios.low), std::log(ratios.high)));
    const Index height = std::lround(std::sqrt(area / ratio));
    const Index width = std::lround(std::sqrt(area * ratio));
    if (height > 0 && width > 0 && height <= largest.height && width <= largest.width) {
      return Rectangle{draw_place(height, image.height, random),
                       draw_place(width, image.width, random)};
    }
  }
  return std::nullopt;
}

/// The middle of [0, extent), about `length` long.
Range middle(double length, Index extent) {
  const Index kept = std::clamp<Index>(std::lround(length), 1, extent);
  return {(extent - kept) / 2, (extent - kept) / 2 + kept};
}

}  // namespace

void check(ImageSize size) {
  if (size.height < 1 || size.width < 1 || size.height > io::kMaxImagePixels / size.width) {
    throw BadInput("the image size is [{}, {}]; it must hold from 1 to {} pixels", size.height,
                   size.width, io::kMaxImagePixels);
  }
}

void check(const TrainingOptions& options) {
  constexpr double kMostOblong = 1000;
  check(options.size);
  if (options.pad < 0 || options.pad > io::kMaxImagePixels) {
    throw BadInput("the padding is {} pixels; it must be from 0 to {}", options.pad,
                   io::kMaxImagePixels);
  }
  check_probability(options.flip_probability, "flipping");
  check_probability(options.erase_probability, "erasing");
  check_interval(options.crop_scale, "the crop's area", 1);
  check_interval(options.crop_ratio, "the crop's proportions", kMostOblong);
  check_interval(options.erase_area, "the erased area", 1);
  check_interval(options.erase_aspect, "the erased proportions", kMostOblong);
}

Rectangle draw_crop(const TrainingOptions& options, ImageSize image, std::uint64_t seed, Index step,
                    Index position) {
  Random random(seed, step, position, "resized crop");
  const Interval ratios = options.crop_ratio;
  if (const auto crop = draw_rectangle(image, image, options.crop_scale, ratios, random)) {
    return *crop;
  }
  // The largest central part of permitted proportions.
  return {middle(static_cast<double>(image.width) / ratios.low, image.height),
          middle(static_cast<double>(image.height) * ratios.high, image.width)};
}

View draw_view(const TrainingOptions& options, std::uint64_t seed, Index step, Index position) {
  View view;
  view.flip = Random(seed, step, position, "flip").chance(options.flip_probability) ? 1 : 0;

  Random shift(seed, step, position, "pad and crop");
  view.shift_y = static_cast<std::int32_t>(shift.below(2 * options.pad + 1) - options.pad);
  view.shift_x = static_cast<std::int32_t>(shift.below(2 * options.pad + 1) - options.pad);

  Random erase(seed, step, position, "erase");
  if (!erase.chance(options.erase_probability)) return view;
  const ImageSize largest{options.size.height - 1, options.size.width - 1};
  const Interval ratios{1 / options.erase_aspect.high, 1 / options.erase_aspect.low};
  if (const auto hole = draw_rectangle(options.size, largest, options.erase_area, ratios, erase)) {
    view.erase_top = static_cast<std::int32_t>(hole->rows.begin);
    view.erase_left = static_cast<std::int32_t>(hole->columns.begin);
    view.erase_height = static_cast<std::int32_t>(hole->rows.size());
    view.erase_width = static_cast<std::int32_t>(hole->columns.size());
  }
  return view;
}

}  // namespace lockstep::data
