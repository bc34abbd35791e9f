#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lockstep/config/key.hpp"

#include "tasks/detect/detector.hpp"

/// Darknet's augmentation.
namespace lockstep::tasks::darknet {

std::vector<config::Key> augment_keys();

/// The input sizes of training, and which each step has.
class Scales {
 public:
  /// Their sides are multiples of `augment.multiscale_unit`, or else of the network's `stride`.
  Scales(const detect::Setup& setup, Index stride);

  /// Ascending.
  const std::vector<data::ImageSize>& all() const { return sizes_; }
  Index at(Index step) const;

 private:
  std::vector<data::ImageSize> sizes_;
  /// Indices of `sizes_`, each as often as its size is likely.
  std::vector<Index> lots_;
  /// The steps that have the largest size, without a draw.
  Range opening_;
  Range closing_;
  Index period_;
  std::uint64_t seed_;
};

/// The rows of a sample's truths.
Index truth_capacity(const detect::Setup& setup);

std::unique_ptr<data::Feed> augmented_feed(const detect::Setup& setup, const Scales& scales);

}  // namespace lockstep::tasks::darknet
