#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/data/image/warp.hpp"

namespace lockstep::tasks::detect::rfdetr {

/// How a training sample is made.
struct Augmentation {
  std::uint64_t seed = 0;
  /// Probabilities.
  double flip = 0;
  double crop = 0;
  /// A batch has one of these. The last is the largest.
  std::vector<data::ImageSize> sizes;
  data::Filter filter = data::Filter::linear;

  /// Indexes `sizes`.
  Index size_at(Index step) const;
};

/// `train` must outlive the feed.
std::unique_ptr<data::Feed> training_feed(const data::Split& train, const Augmentation& how,
                                          Index batch, Index capacity);

}  // namespace lockstep::tasks::detect::rfdetr
