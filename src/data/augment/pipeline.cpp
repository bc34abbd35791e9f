#include "data/augment/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "lockstep/data/loader/costs.hpp"
#include "lockstep/data/loader/sample_store.hpp"

#include "data/augment/policies.hpp"
#include "data/augment/rand_augment.hpp"
#include "data/image/resample_part.hpp"

namespace lockstep::data {
namespace {

using io::kChannels;

template <class Image>
auto* pixel_at(Image& image, Index y, Index x) {
  return &image.pixels[(y * image.width + x) * kChannels];
}

/// The pixel that padding puts at `place`, which may lie outside [0, extent). -1 means black.
Index padded(Index place, Index extent, PadMode mode) {
  if (place >= 0 && place < extent) return place;
  if (mode == PadMode::constant) return -1;
  if (mode == PadMode::edge || extent == 1) return std::clamp<Index>(place, 0, extent - 1);
  const Index repeated = mode == PadMode::symmetric ? 1 : 0;
  const Index period = 2 * (extent - 1 + repeated);
  const Index phase = (place % period + period) % period;
  return phase < extent ? phase : period - repeated - phase;
}

io::Image shifted_and_flipped(const io::Image& image, const DeviceAugmentation& augmentation,
                              PadMode mode) {
  const Timed timed("pad and flip");
  std::vector<Index> columns(image.width);
  for (Index x = 0; x < image.width; ++x) {
    columns[x] = padded((augmentation.flip != 0 ? image.width - 1 - x : x) + augmentation.shift_x,
                        image.width, mode);
  }
  io::Image out{image.height, image.width, std::vector<std::uint8_t>(image.pixels.size())};
  for (Index y = 0; y < image.height; ++y) {
    const Index row = padded(y + augmentation.shift_y, image.height, mode);
    for (Index x = 0; x < image.width; ++x) {
      if (row < 0 || columns[x] < 0) continue;
      std::copy_n(pixel_at(image, row, columns[x]), kChannels, pixel_at(out, y, x));
    }
  }
  return out;
}

void flip_vertically(io::Image& image) {
  for (Index y = 0; y < image.height / 2; ++y) {
    std::uint8_t* row = pixel_at(image, y, 0);
    std::swap_ranges(row, row + image.width * kChannels, pixel_at(image, image.height - 1 - y, 0));
  }
}

void erase(io::Image& image, const DeviceAugmentation& augmentation, const Colour& colour) {
  const Timed timed("erase");
  for (Index y = augmentation.erase_top; y < augmentation.erase_top + augmentation.erase_height;
       ++y) {
    for (Index x = augmentation.erase_left; x < augmentation.erase_left + augmentation.erase_width;
         ++x) {
      std::ranges::copy(colour, pixel_at(image, y, x));
    }
  }
}

/// The device shifts and flips last, and pads with black.
bool must_shift_on_host(const TrainingOptions& options) {
  return options.pad_mode != PadMode::constant || options.jitter_probability > 0 ||
         options.affine || options.mix_probability > 0 || options.erase_colour ||
         options.patch_probability > 0 || options.rand.operations > 0 || options.mixing.enabled();
}

io::Image resized(const io::ImagePart& image, const Resampling& how) {
  const Timed timed("resize");
  io::Image out{how.size.height, how.size.width};
  out.pixels.resize(out.height * out.width * kChannels);
  resample(image, how, out.pixels);
  return out;
}

/// AutoAugment, the crop and the resizing. A crop that comes first needs only its part decoded.
io::Image at_input_size(const SampleStore& store, Index sample, const TrainingOptions& options,
                        std::uint64_t seed, Index step, Index position) {
  const auto resampling = [&](ImageSize image) {
    Resampling how{options.size, options.interpolation};
    if (options.resized_crop) how.source = draw_crop(options, image, seed, step, position);
    return how;
  };
  const io::ChoosePart crop = [&](Index height, Index width) {
    return resampled_from({height, width}, resampling({height, width}));
  };
  Random random(seed, step, position, "auto augment");
  const double decay = std::exp(-static_cast<double>(step) / options.auto_decay_steps);
  const bool automatic = random.chance(options.auto_probability * decay);
  const bool crops_first = options.resized_crop && !options.crop_from && !automatic;

  io::ImagePart image = store.image(sample, 1, crops_first ? crop : nullptr);
  if (automatic) {
    const Timed timed("auto augment");
    auto_augment(image.held, options.auto_form, random);
  }
  if (options.resized_crop && options.crop_from) {
    image = io::all_of(resized(image, {*options.crop_from, options.interpolation}));
  }
  return resized(image, resampling({image.height, image.width}));
}

}  // namespace

Augmented augment(const Split& split, Index sample, const TrainingOptions& options,
                  std::uint64_t seed, Index step, Index position) {
  const auto maybe = [&](std::string_view purpose, double probability, const auto& change) {
    Random random(seed, step, position, purpose);
    if (!random.chance(probability)) return;
    const Timed timed(purpose);
    change(random);
  };
  io::Image image = at_input_size(split.store(), sample, options, seed, step, position);
  maybe("vertical flip", options.vertical_flip_probability,
        [&](Random& /*random*/) { flip_vertically(image); });

  DeviceAugmentation augmentation = draw_device_augmentation(options, seed, step, position);
  if (!must_shift_on_host(options)) return {std::move(image), augmentation};
  image = shifted_and_flipped(image, augmentation, options.pad_mode);
  augmentation.flip = augmentation.shift_y = augmentation.shift_x = 0;

  maybe("rand augment", options.rand.operations > 0 ? 1 : 0,
        [&](Random& random) { rand_augment(image, options.rand, options.interpolation, random); });
  maybe("colour jitter", options.jitter_probability,
        [&](Random& random) { jitter_colours(image, options.jitter, random); });
  maybe("affine", options.affine ? 1 : 0, [&](Random& random) { turn_and_scale(image, random); });
  maybe("augmix", options.mix_probability,
        [&](Random& random) { aug_mix(image, options.mix_form, random); });

  if (!options.erase_colour) return {std::move(image), augmentation};
  erase(image, augmentation, *options.erase_colour);
  return {std::move(image), DeviceAugmentation{}};
}

void paste_patch(io::Image& image, const Split& split, const TrainingOptions& options,
                 std::uint64_t seed, Index step, Index position) {
  Random random(seed, step, position, "random patch");
  if (!random.chance(options.patch_probability)) return;
  const Timed timed("random patch");
  const std::optional<Rectangle> patch = draw_patch(options.size, random);
  if (!patch) return;
  const auto [rows, columns] = *patch;
  const Index top = random.below(image.height - rows.size() + 1);
  const Index left = random.below(image.width - columns.size() + 1);
  const bool mirrored = random.chance(0.5);
  const Index other = random.below(split.size());
  const io::Image donor = augment(split, other, options, random.bits(), step, position).image;
  for (Index y = 0; y < rows.size(); ++y) {
    for (Index x = 0; x < columns.size(); ++x) {
      const Index column = mirrored ? columns.end - 1 - x : columns.begin + x;
      std::copy_n(pixel_at(donor, rows.begin + y, column), kChannels,
                  pixel_at(image, top + y, left + x));
    }
  }
}

void mix_in(io::Image& image, const io::Image& partner, const BatchMix& mix) {
  const Timed timed("mixup and cutmix");
  if (mix.box) {
    const auto [rows, columns] = *mix.box;
    for (Index y = rows.begin; y < rows.end; ++y) {
      std::copy_n(pixel_at(partner, y, columns.begin), columns.size() * kChannels,
                  pixel_at(image, y, columns.begin));
    }
    return;
  }
  const auto own = static_cast<float>(mix.own);
  const auto other = static_cast<float>(1 - mix.own);
  std::ranges::transform(image.pixels, partner.pixels, image.pixels.begin(), [&](float a, float b) {
    return static_cast<std::uint8_t>(std::nearbyint(a * own + b * other));
  });
}

}  // namespace lockstep::data
