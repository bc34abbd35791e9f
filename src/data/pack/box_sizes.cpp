#include "lockstep/data/box_sizes.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lockstep/base/random.hpp"

namespace lockstep::data {
namespace {

constexpr std::size_t kMostSizesClustered = 50'000;
constexpr int kMostRounds = 100;

double overlap(BoxSize a, BoxSize b) {
  const double shared = std::min(a.x, b.x) * std::min(a.y, b.y);
  return shared / (a.x * a.y + b.x * b.y - shared);
}

std::size_t nearest(const std::vector<BoxSize>& centres, BoxSize size) {
  return std::ranges::max_element(centres, {}, [&](BoxSize one) { return overlap(one, size); }) -
         centres.begin();
}

double best_overlap(const std::vector<BoxSize>& centres, BoxSize size) {
  return overlap(centres[nearest(centres, size)], size);
}

/// k-means++: each is drawn with a chance that grows with its distance from the others.
std::vector<BoxSize> first_centres(const std::vector<BoxSize>& sizes, Index count) {
  Random random(0, 0, 0, "anchors");
  std::vector<BoxSize> centres{sizes[random.below(std::ssize(sizes))]};
  std::vector<double> sums(sizes.size());
  while (std::ssize(centres) < count) {
    std::ranges::transform(sizes, sums.begin(), [&](BoxSize size) {
      const double distance = 1 - best_overlap(centres, size);
      return distance * distance;
    });
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    if (sums.back() < 1e-9) break;
    centres.push_back(
        sizes[std::ranges::lower_bound(sums, random.uniform(0, sums.back())) - sums.begin()]);
  }
  return centres;
}

std::vector<BoxSize> moved(std::vector<BoxSize> centres, const std::vector<BoxSize>& sizes) {
  std::vector<BoxSize> sums(centres.size());
  std::vector<double> members(centres.size());
  for (const BoxSize size : sizes) {
    const std::size_t i = nearest(centres, size);
    sums[i] = {sums[i].x + size.x, sums[i].y + size.y};
    ++members[i];
  }
  for (std::size_t i = 0; i < centres.size(); ++i) {
    if (members[i] > 0) centres[i] = {sums[i].x / members[i], sums[i].y / members[i]};
  }
  return centres;
}

}  // namespace

std::vector<BoxSize> cluster_sizes(const std::vector<BoxSize>& sizes, Index count) {
  if (sizes.empty()) return {};
  std::vector<BoxSize> some;
  const std::size_t stride = 1 + sizes.size() / kMostSizesClustered;
  for (std::size_t i = 0; i < sizes.size(); i += stride) some.push_back(sizes[i]);
  std::vector<BoxSize> centres = first_centres(some, count);
  for (int round = 0; round < kMostRounds; ++round) {
    const std::vector<BoxSize> before = std::exchange(centres, moved(centres, some));
    if (centres == before) break;
  }
  std::ranges::stable_sort(centres, {}, [](BoxSize size) { return size.x * size.y; });
  return centres;
}

double mean_best_overlap(const std::vector<BoxSize>& anchors, const std::vector<BoxSize>& sizes) {
  double sum = 0;
  for (const BoxSize size : sizes) sum += best_overlap(anchors, size);
  return sum / static_cast<double>(sizes.size());
}

}  // namespace lockstep::data
