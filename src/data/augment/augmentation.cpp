#include "lockstep/data/augmentation.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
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

/// A rectangle of a uniform share of the area, anywhere in `image`. `draw_ratio` gives its width
/// over its height. Gives up if all `attempts` exceed `largest`.
template <class DrawRatio>
std::optional<Rectangle> draw_rectangle(ImageSize image, ImageSize largest, Interval share,
                                        int attempts, Random& random, DrawRatio draw_ratio) {
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area =
        static_cast<double>(image.height * image.width) * random.uniform(share.low, share.high);
    const double ratio = draw_ratio();
    const Index height = std::lround(std::sqrt(area / ratio));
    const Index width = std::lround(std::sqrt(area * ratio));
    if (height > 0 && width > 0 && height <= largest.height && width <= largest.width) {
      return Rectangle{draw_place(height, image.height, random),
                       draw_place(width, image.width, random)};
    }
  }
  return std::nullopt;
}

/// torchvision's way: the width over the height is log-uniform.
std::optional<Rectangle> draw_rectangle(ImageSize image, ImageSize largest, Interval share,
                                        Interval ratios, Random& random) {
  return draw_rectangle(image, largest, share, 10, random, [&] {
    return std::exp(random.uniform(std::log(ratios.low), std::log(ratios.high)));
  });
}

/// Zhong et al.'s way: the height over the width is uniform, so most are upright.
std::optional<Rectangle> draw_upright(ImageSize image, Interval share, Interval aspects,
                                      Random& random) {
  return draw_rectangle(image, {image.height - 1, image.width - 1}, share, 100, random,
                        [&] { return 1 / random.uniform(aspects.low, aspects.high); });
}

std::optional<Rectangle> draw_hole(const TrainingOptions& options, Random& random) {
  const ImageSize size = options.size;
  const Interval aspects = options.erase_aspect;
  if (options.erase_form == Form::of_2020) {
    return draw_upright(size, options.erase_area, aspects, random);
  }
  return draw_rectangle(size, {size.height - 1, size.width - 1}, options.erase_area,
                        {1 / aspects.high, 1 / aspects.low}, random);
}

/// The middle of [0, extent), about `length` long.
Range middle(double length, Index extent) {
  const Index kept = std::clamp<Index>(std::lround(length), 1, extent);
  return {(extent - kept) / 2, (extent - kept) / 2 + kept};
}

/// `ratio` of [0, extent) around a uniform centre, less what then lies outside.
Range draw_cut(double ratio, Index extent, Random& random) {
  const auto length = static_cast<Index>(static_cast<double>(extent) * ratio);
  const Index begin = random.below(extent) - length / 2;
  return {std::max<Index>(begin, 0), std::min(begin + length, extent)};
}

/// For the standard library's distributions.
struct Generator {
  using result_type = std::uint64_t;  // NOLINT(readability-identifier-naming)
  Random* random;

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  result_type operator()() const { return random->bits(); }
};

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
  check_probability(options.vertical_flip_probability, "flipping vertically");
  check_probability(options.erase_probability, "erasing");
  check_probability(options.auto_probability, "AutoAugment");
  check_probability(options.jitter_probability, "colour jitter");
  check_probability(options.mix_probability, "AugMix");
  check_probability(options.patch_probability, "a random patch");
  if (options.crop_from) check(*options.crop_from);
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

DeviceAugmentation draw_device_augmentation(const TrainingOptions& options, std::uint64_t seed,
                                            Index step, Index position) {
  DeviceAugmentation augmentation;
  augmentation.flip = Random(seed, step, position, "flip").chance(options.flip_probability) ? 1 : 0;

  Random shift(seed, step, position, "pad and crop");
  augmentation.shift_y = static_cast<std::int32_t>(shift.below(2 * options.pad + 1) - options.pad);
  augmentation.shift_x = static_cast<std::int32_t>(shift.below(2 * options.pad + 1) - options.pad);

  Random erase(seed, step, position, "erase");
  if (!erase.chance(options.erase_probability)) return augmentation;
  if (const auto hole = draw_hole(options, erase)) {
    augmentation.erase_top = static_cast<std::int32_t>(hole->rows.begin);
    augmentation.erase_left = static_cast<std::int32_t>(hole->columns.begin);
    augmentation.erase_height = static_cast<std::int32_t>(hole->rows.size());
    augmentation.erase_width = static_cast<std::int32_t>(hole->columns.size());
  }
  return augmentation;
}

std::optional<Rectangle> draw_patch(ImageSize image, Random& random) {
  return draw_upright(image, {0.01, 0.5}, {0.1, 10}, random);
}

double draw_beta(double alpha, double beta, Random& random) {
  Generator generator{&random};
  const double first = std::gamma_distribution<>(alpha)(generator);
  const double total = first + std::gamma_distribution<>(beta)(generator);
  return total > 0 ? first / total : 1;
}

BatchMix draw_mix(const TrainingOptions& options, std::uint64_t seed, Index step) {
  const Mixing& mixing = options.mixing;
  Random random(seed, step, 0, "mixup and cutmix");
  if (!mixing.enabled() || !random.chance(mixing.probability)) return {};
  const bool cuts = mixing.mixup == 0 || (mixing.cutmix > 0 && random.chance(mixing.cutmix_share));
  const double alpha = cuts ? mixing.cutmix : mixing.mixup;
  const double own = draw_beta(alpha, alpha, random);
  if (!cuts) return {own};
  const auto [height, width] = options.size;
  const double ratio = std::sqrt(1 - own);
  const Rectangle box{draw_cut(ratio, height, random), draw_cut(ratio, width, random)};
  const Index area = box.rows.size() * box.columns.size();
  return {1 - static_cast<double>(area) / static_cast<double>(height * width), box};
}

}  // namespace lockstep::data
