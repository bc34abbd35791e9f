#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/data/augmentation.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/data/sampler.hpp"

// Feeds of one image and one label a sample. Their fields are "pixels" (u8 [height, width, 3]),
// "labels" (i32 []) and "augmentations" (i32 [8], a DeviceAugmentation). If the dataset gives an
// image several classes, "labels" is 0. A feed's dataset must outlive it.

namespace lockstep::data {

std::vector<Field> image_fields(ImageSize size);

class TrainingFeed final : public Feed {
 public:
  TrainingFeed(const Split& split, std::unique_ptr<Sampler> sampler, const TrainingOptions& options,
               std::uint64_t seed);

  std::vector<Field> fields() const override { return image_fields(options_.size); }
  void fill(Index step, Index position, SampleBytes out) const override;
  void read_ahead(Index step, Index position) const override;

 private:
  const Split* split_;
  std::span<const std::int32_t> labels_;
  std::unique_ptr<Sampler> sampler_;
  TrainingOptions options_;
  std::uint64_t seed_;
};

struct EvaluationOptions {
  ImageSize size;
  Interpolation interpolation = Interpolation::bicubic;
  /// If set, the image keeps its proportions: it is scaled to cover size / crop_fraction, and its
  /// centre is taken (224 and 0.875 give ImageNet's 256). Otherwise it is stretched to `size`.
  std::optional<double> crop_fraction;
  /// In place of `crop_fraction`: the image is stretched to this size, and its centre is taken.
  std::optional<ImageSize> crop_from;
  bool mirrored = false;
};

/// Throws BadInput for options that do not fit together.
void check(const EvaluationOptions& options);

/// Fills `pixels`, of the options' size. Mirroring is left to the device.
void draw_for_evaluation(const io::Image& image, const EvaluationOptions& options,
                         std::span<std::uint8_t> pixels);

/// Sample step * batch + position, or the last one beyond the end, not augmented.
class EvaluationFeed final : public Feed {
 public:
  EvaluationFeed(const Split& split, Index batch, const EvaluationOptions& options);

  std::vector<Field> fields() const override { return image_fields(options_.size); }
  void fill(Index step, Index position, SampleBytes out) const override;
  void read_ahead(Index step, Index position) const override;

 private:
  Index sample_at(Index step, Index position) const;

  const Split* split_;
  std::span<const std::int32_t> labels_;
  Index batch_;
  EvaluationOptions options_;
};

/// Random pixels, for timing a model without data. Each run of `per_identity` positions shares a
/// label, and the runs of a batch differ as far as `classes` allows.
class NoiseFeed final : public Feed {
 public:
  NoiseFeed(ImageSize size, Index classes, Index per_identity, std::uint64_t seed);

  std::vector<Field> fields() const override { return image_fields(size_); }
  void fill(Index step, Index position, SampleBytes out) const override;

 private:
  ImageSize size_;
  Index classes_;
  Index per_identity_;
  std::uint64_t seed_;
};

}  // namespace lockstep::data
