#pragma once

#include <cstdint>
#include <span>

#include "tasks/reid/similarities.hpp"

namespace lockstep::tasks::reid {

struct Neighbour {
  std::int32_t image = 0;
  float similarity = 0;
};

/// Each image's nearest: itself first, and of equally near ones the earlier.
class Neighbours {
 public:
  /// Collective. Finds `count` neighbours for each image, or all images if there are fewer.
  Neighbours(comm::World& world, device::Device& device, const FeatureSpace& space, Index count);

  Index count() const { return table_.shape[1]; }
  /// The `most` nearest neighbours of `image`.
  std::span<const Neighbour> of(Index image, Index most) const {
    return table_.as<Neighbour>().subspan(image * count(), std::min(most, count()));
  }

 private:
  Tensor table_;
};

/// Average query expansion (Radenovic et al., 2018), applied to the gallery too.
struct Expansion {
  Index neighbours = 5;
  double alpha = 3;
  Index rounds = 1;
};

/// Collective. Replaces each row by the mean of its neighbours, each times its cosine ^ alpha.
void expand(comm::World& world, device::Device& device, Tensor& features, const Expansion& how);

}  // namespace lockstep::tasks::reid
