#include "tasks/reid/neighbours.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep::tasks::reid {
namespace {

/// Every block sends all features to the device, so blocks are large.
constexpr Index kBlock = 1024;

/// `nearest` is sorted, and holds earlier images than `others`.
void keep_nearest(std::span<Neighbour> nearest, Index self, Range others,
                  std::span<const float> similarities) {
  float least = nearest.back().similarity;
  for (Index i = 0; i < others.size(); ++i) {
    const float similarity = similarities[i];
    if (similarity <= least || others.begin + i == self) continue;
    const auto place =
        std::ranges::upper_bound(nearest, similarity, std::greater(), &Neighbour::similarity);
    std::shift_right(place, nearest.end(), 1);
    *place = {static_cast<std::int32_t>(others.begin + i), similarity};
    least = nearest.back().similarity;
  }
}

std::vector<float> expansion_weights(const Neighbours& nearest, Index images, double alpha) {
  std::vector<float> weights;
  for (Index image = 0; image < images; ++image) {
    for (const Neighbour& neighbour : nearest.of(image, nearest.count())) {
      const double power = std::pow(neighbour.similarity, alpha);
      // A negative cosine has no fractional power.
      weights.push_back(
          std::isnan(power) ? 0 : static_cast<float>(power / static_cast<double>(nearest.count())));
    }
  }
  return weights;
}

/// A strip of columns at a time, so that the features are never held twice.
void mix_rows(comm::World& world, Tensor& features, const Neighbours& nearest, double alpha) {
  constexpr Index kStrip = 64;
  const Index images = features.shape[0];
  const Index width = features.shape[1];
  const std::vector<float> weights = expansion_weights(nearest, images, alpha);
  std::vector<float> before(images * kStrip);
  for (Index first = 0; first < width; first += kStrip) {
    world.poll();
    const Index count = std::min(kStrip, width - first);
    const auto strip_of = [&](Index image) { return &features.as<float>()[image * width + first]; };
    for (Index image = 0; image < images; ++image) {
      std::copy_n(strip_of(image), count, &before[image * kStrip]);
    }
    const float* weight = weights.data();
    for (Index image = 0; image < images; ++image) {
      float* sums = strip_of(image);
      std::fill_n(sums, count, 0.0F);
      for (const Neighbour& neighbour : nearest.of(image, nearest.count())) {
        const float share = *weight++;
        for (Index k = 0; k < count; ++k) sums[k] += share * before[neighbour.image * kStrip + k];
      }
    }
  }
}

}  // namespace

Neighbours::Neighbours(comm::World& world, device::Device& device, const FeatureSpace& space,
                       Index count)
    : table_(Tensor::zeros(DType::i32, {space.size(), std::min(count, space.size()), 2})) {
  const Index kept = table_.shape[1];
  const std::span<Neighbour> all = table_.as<Neighbour>();
  std::ranges::fill(all, Neighbour{0, -std::numeric_limits<float>::infinity()});
  for (Index image = 0; image < space.size(); ++image) {
    all[image * kept] = {static_cast<std::int32_t>(image), space.highest_similarity()};
  }
  if (kept == 1) return;
  const Chunks blocks{space.size(), kBlock};
  const auto visit = [&](Index image, Range others, std::span<const float> similarities) {
    keep_nearest(all.subspan(image * kept + 1, kept - 1), image, others, similarities);
  };
  compare(world, device, space, {blocks, {0, space.size()}, visit});
  share_rows(world, blocks, table_);
}

void expand(comm::World& world, device::Device& device, Tensor& features, const Expansion& how) {
  for (Index round = 0; round < how.rounds; ++round) {
    const Neighbours nearest(world, device, {features, Distance::cosine}, how.neighbours);
    mix_rows(world, features, nearest, how.alpha);
  }
}

}  // namespace lockstep::tasks::reid
