#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lockstep/tasks/evaluator.hpp"

namespace lockstep::tasks::reid {

/// 1 - cosine, or the square of the Euclidean distance.
enum class Distance { cosine, euclidean };

/// Feature vectors, as a distance compares them.
class FeatureSpace {
 public:
  /// `features` is fp32 [images, width], and must outlive this unchanged.
  FeatureSpace(const Tensor& features, Distance distance);

  const Tensor& features() const { return *features_; }
  Index size() const { return features_->shape[0]; }

  /// Turns an image's dot products with `others` into similarities: the cosine, or minus the
  /// Euclidean distance. 1 - cosine would round the far ones together.
  void to_similarities(Index image, Range others, float* products) const;
  /// The similarity of an image to itself. A distance is this less the similarity.
  float highest_similarity() const { return distance_ == Distance::cosine ? 1 : 0; }
  /// The squared Euclidean distance; between unit vectors, under the cosine.
  float squared_gap(Index a, Index b) const;

 private:
  const Tensor* features_;
  Distance distance_;
  std::vector<float> squares_;
  /// One over the length under the cosine, and otherwise 1.
  std::vector<float> scales_;
};

/// The similarity of each of the first `blocks.count` images to each of `others`.
struct Comparison {
  Chunks blocks;
  Range others;
  /// Gets an image's similarities to one part of `others` after another.
  std::function<void(Index image, Range part, std::span<const float>)> visit;
  /// Called when a block's images have had all parts. May be null.
  std::function<void(Range images)> finish;
};

/// Does this rank's blocks. The dot products are made on the device, in tiles of one shape at fixed
/// places, so that a pair's bits do not depend on which rank has it.
void compare(comm::World& world, device::Device& device, const FeatureSpace& space,
             const Comparison& comparison);

}  // namespace lockstep::tasks::reid
