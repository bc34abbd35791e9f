#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tasks/reid/neighbours.hpp"

namespace lockstep::tasks::reid {

/// k-reciprocal re-ranking (Zhong et al., 2017), in fast-reid's current form.
struct Reranking {
  Index k1 = 20;
  Index k2 = 6;
  /// The share of the original distance.
  double lambda = 0.3;
};

/// Encodes each image as weights on its reciprocal neighbours. Only the weights that are not zero
/// are held: a few dozen an image.
class Reranker {
 public:
  /// Collective. The first `queries` images of `space` are the queries, and the rest the gallery.
  Reranker(comm::World& world, device::Device& device, const FeatureSpace& space, Index queries,
           const Reranking& how);

  /// Turns a query's similarities to the gallery into minus the re-ranked distances.
  void rerank(Index query, std::span<float> similarities) const;

 private:
  struct Weight {
    std::int32_t image = 0;
    float value = 0;
  };

  void find_sets(comm::World& world, Index images);
  void weigh_sets(comm::World& world, const FeatureSpace& space);
  std::vector<Weight> encoding(Index image) const;

  Reranking how_;
  float highest_similarity_;
  Neighbours nearest_;
  /// Image i's reciprocal set is from set_begins_[i] to set_begins_[i + 1].
  std::vector<Weight> sets_;
  std::vector<Index> set_begins_{0};
  /// For each image, the places in the gallery whose encodings hold it.
  std::vector<std::vector<Weight>> holders_;
};

}  // namespace lockstep::tasks::reid
