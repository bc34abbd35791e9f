#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/data/feed.hpp"

#include "tasks/detect/ppyolo/colour.hpp"
#include "tasks/detect/ppyolo/framing.hpp"

namespace lockstep::tasks::detect::ppyolo {

enum class Transform : std::uint8_t { mixup, distort, expand, crop, flip };

/// How a training sample is made.
struct Augmentation {
  std::uint64_t seed = 0;
  /// The training images that samples are made of, ascending.
  std::vector<Index> images;
  /// In order. Each comes at most once, and mixup first.
  std::vector<Transform> transforms;
  /// The parameters of the beta distribution that gives the first image's share.
  double mixup_alpha = 1.5;
  double mixup_beta = 1.5;
  /// If unset, mixup never ends.
  std::optional<Index> mixup_epochs;
  Distortion distortion;
  Expansion expansion;
  data::Colour fill{};
  Cropping cropping;
  double flip = 0.5;
  /// A batch has one of each. The last size is the largest.
  std::vector<data::ImageSize> sizes;
  std::vector<data::Filter> filters;

  bool has(Transform transform) const;
  /// Indexes `sizes`.
  Index size_at(Index step) const;
};

/// The images with objects, and as many of the others as are at most `background` of the whole.
std::vector<Index> chosen_images(const data::Split& train, double background, std::uint64_t seed);

/// All transforms of a sample become one warp of each image, and colours change on the result, so
/// the work follows the size of the output. `train` must outlive the feed.
std::unique_ptr<data::Feed> training_feed(const data::Split& train, const Augmentation& how,
                                          Index batch, Index capacity);

}  // namespace lockstep::tasks::detect::ppyolo
