#include "lockstep/data/image_feeds.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/data/noise.hpp"

#include "data/augment/pipeline.hpp"

namespace lockstep::data {
namespace {

std::span<std::uint8_t> pixels_of(SampleBytes out) {
  return {reinterpret_cast<std::uint8_t*>(out[0].data()), out[0].size()};
}

/// Empty if an image may have several.
std::span<const std::int32_t> single_labels(const Split& split) {
  return split.is_multi_label() ? std::span<const std::int32_t>() : split.column("label");
}

void set_label_and_augmentation(SampleBytes out, std::int32_t label,
                                const DeviceAugmentation& augmentation) {
  std::memcpy(out[1].data(), &label, sizeof(label));
  std::memcpy(out[2].data(), &augmentation, sizeof(augmentation));
}

/// The middle `length` of `extent`. An odd margin is halved to the even side, as by torchvision.
Range centred(Index length, Index extent) {
  const Index begin = std::lrint(static_cast<double>(extent - length) / 2);
  return {begin, begin + length};
}

/// The size of the whole image, of which evaluation takes the centre.
ImageSize scaled_size(const io::Image& image, const EvaluationOptions& options) {
  if (!options.crop_fraction) return options.crop_from.value_or(options.size);
  const auto enlarged = [fraction = *options.crop_fraction](Index length) {
    // The nudge keeps 224 / (224 / 232.0) from falling to 231.
    return static_cast<Index>(static_cast<double>(length) / fraction + 1e-6);
  };
  const ImageSize cover{enlarged(options.size.height), enlarged(options.size.width)};
  return {std::max(cover.height, cover.width * image.height / image.width),
          std::max(cover.width, cover.height * image.width / image.height)};
}

Resampling evaluation_resampling(const io::Image& image, const EvaluationOptions& options) {
  const ImageSize scaled = scaled_size(image, options);
  return {.size = scaled,
          .interpolation = options.interpolation,
          .window = Rectangle{centred(options.size.height, scaled.height),
                              centred(options.size.width, scaled.width)}};
}

}  // namespace

std::vector<Field> image_fields(ImageSize size) {
  return {{"pixels", DType::u8, {size.height, size.width, io::kChannels}},
          {"labels", DType::i32, {}},
          {"augmentations", DType::i32, {kAugmentationLength}}};
}

TrainingFeed::TrainingFeed(const Split& split, std::unique_ptr<Sampler> sampler,
                           const TrainingOptions& options, std::uint64_t seed)
    : split_(&split),
      labels_(single_labels(split)),
      sampler_(std::move(sampler)),
      options_(options),
      seed_(seed) {
  check(options);
}

void TrainingFeed::fill(Index step, Index position, SampleBytes out) const {
  const auto unmixed = [&](Index place) {
    Augmented made = augment(*split_, sampler_->sample(step, place), options_, seed_, step, place);
    paste_patch(made.image, *split_, options_, seed_, step, place);
    return made;
  };
  auto [image, augmentation] = unmixed(position);
  // The partner is made again here, since another rank may hold it.
  if (const BatchMix mix = draw_mix(options_, seed_, step); mix.own < 1) {
    mix_in(image, unmixed(options_.mixing.partner(position)).image, mix);
  }
  const Index sample = sampler_->sample(step, position);
  std::ranges::copy(image.pixels, pixels_of(out).begin());
  set_label_and_augmentation(out, labels_.empty() ? 0 : labels_[sample], augmentation);
}

void TrainingFeed::read_ahead(Index step, Index position) const {
  split_->read_ahead(sampler_->sample(step, position));
  if (!options_.mixing.enabled()) return;
  split_->read_ahead(sampler_->sample(step, options_.mixing.partner(position)));
}

void check(const EvaluationOptions& options) {
  check(options.size);
  const double fraction = options.crop_fraction.value_or(1);
  if (std::isnan(fraction) || fraction < 0.01 || fraction > 1) {
    throw BadInput("the crop fraction is {}; it must be from 0.01 to 1", fraction);
  }
  const ImageSize whole = options.crop_from.value_or(options.size);
  if (whole.height < options.size.height || whole.width < options.size.width) {
    throw BadInput("cannot take the central [{}, {}] of an image of [{}, {}]; enlarge the latter",
                   options.size.height, options.size.width, whole.height, whole.width);
  }
}

void draw_for_evaluation(const io::Image& image, const EvaluationOptions& options,
                         std::span<std::uint8_t> pixels) {
  resample(image, evaluation_resampling(image, options), pixels);
}

EvaluationFeed::EvaluationFeed(const Split& split, Index batch, const EvaluationOptions& options)
    : split_(&split), labels_(single_labels(split)), batch_(batch), options_(options) {
  check(options);
}

Index EvaluationFeed::sample_at(Index step, Index position) const {
  return std::min(step * batch_ + position, split_->size() - 1);
}

void EvaluationFeed::read_ahead(Index step, Index position) const {
  split_->read_ahead(sample_at(step, position));
}

void EvaluationFeed::fill(Index step, Index position, SampleBytes out) const {
  const Index sample = sample_at(step, position);
  draw_for_evaluation(split_->image(sample), options_, pixels_of(out));
  set_label_and_augmentation(out, labels_.empty() ? 0 : labels_[sample],
                             DeviceAugmentation{.flip = options_.mirrored ? 1 : 0});
}

NoiseFeed::NoiseFeed(ImageSize size, Index classes, Index per_identity, std::uint64_t seed)
    : size_(size), classes_(classes), per_identity_(per_identity), seed_(seed) {
  check(size);
  if (classes < 1 || per_identity < 1) {
    throw BadInput("cannot label noise with {} classes of {} images", classes, per_identity);
  }
}

void NoiseFeed::fill(Index step, Index position, SampleBytes out) const {
  Random noise(seed_, step, position, "noise pixels");
  fill_with_noise(pixels_of(out), noise);
  const Index first = Random(seed_, step, 0, "noise labels").below(classes_);
  const Index label = (first + position / per_identity_) % classes_;
  set_label_and_augmentation(out, static_cast<std::int32_t>(label), DeviceAugmentation{});
}

}  // namespace lockstep::data
