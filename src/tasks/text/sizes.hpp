#pragma once

#include <optional>
#include <vector>

#include "tasks/text/geometry.hpp"

namespace lockstep::tasks::text {

/// The size at which an image is evaluated.
struct SizeRule {
  Index short_side = 736;
  std::optional<Index> long_side;
  std::optional<ImageSize> fixed;
  /// In one pass, of one image or of several.
  Index max_pixels = Index{1} << 22U;
  Index batch = 8;

  /// Its sides are multiples of kStride.
  ImageSize apply(ImageSize source) const;
  /// Whether `max_pixels` makes the image smaller than it would be.
  bool caps(ImageSize source) const;
  /// How many images of a size that `apply` gave run together.
  Index batch_of(ImageSize size) const;
  /// The fixed size, or else one with at least `max_pixels`.
  ImageSize largest() const;
};

/// Images that are evaluated together.
struct Batch {
  ImageSize size;
  std::vector<Index> samples;
};

/// Every sample once. The batches of one size follow each other, and depend on nothing but the
/// arguments.
std::vector<Batch> form_batches(const std::vector<ImageSize>& sources, const SizeRule& rule);

}  // namespace lockstep::tasks::text
