#include "tasks/reid/reranking.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::tasks::reid {
namespace {

/// Sorted.
using Images = std::vector<std::int32_t>;

/// For each image, those of its first `count` neighbours that have it among their first `count`.
std::vector<Images> reciprocal_sets(comm::World& world, const Neighbours& nearest, Index images,
                                    Index count) {
  std::vector<Images> sets(images);
  for (Index image = 0; image < images; ++image) {
    world.poll();
    for (const Neighbour& other : nearest.of(image, count)) {
      if (std::ranges::count(nearest.of(other.image, count), image, &Neighbour::image) > 0) {
        sets[image].push_back(other.image);
      }
    }
    std::ranges::sort(sets[image]);
  }
  return sets;
}

/// `set`, and each member's smaller set of which it holds over two thirds.
Images extended(const Images& set, const std::vector<Images>& smaller_sets) {
  const auto is_member = [&](std::int32_t image) { return std::ranges::binary_search(set, image); };
  Images all = set;
  for (const std::int32_t member : set) {
    const Images& smaller = smaller_sets[member];
    if (3 * std::ranges::count_if(smaller, is_member) > 2 * std::ssize(smaller)) {
      all.insert(all.end(), smaller.begin(), smaller.end());
    }
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

}  // namespace

Reranker::Reranker(comm::World& world, device::Device& device, const FeatureSpace& space,
                   Index queries, const Reranking& how)
    : how_(how),
      highest_similarity_(space.highest_similarity()),
      // The paper has k1 + 1, since an image is its own first neighbour; fast-reid has k1.
      nearest_(world, device, space, how.k1),
      holders_(space.size()) {
  find_sets(world, space.size());
  weigh_sets(world, space);
  for (Index image = queries; image < space.size(); ++image) {
    world.poll();
    for (const auto& [member, value] : encoding(image)) {
      holders_[member].push_back({static_cast<std::int32_t>(image - queries), value});
    }
  }
}

void Reranker::find_sets(comm::World& world, Index images) {
  const Index half = std::lrint(static_cast<double>(how_.k1) / 2);  // To even, as in NumPy.
  const std::vector<Images> smaller = reciprocal_sets(world, nearest_, images, half + 1);
  for (const Images& set : reciprocal_sets(world, nearest_, images, how_.k1)) {
    world.poll();
    for (const std::int32_t member : extended(set, smaller)) sets_.push_back({member});
    set_begins_.push_back(std::ssize(sets_));
  }
}

void Reranker::weigh_sets(comm::World& world, const FeatureSpace& space) {
  const Range mine = even_part(space.size(), world.size(), world.rank());
  for (Index image = mine.begin; image < mine.end; ++image) {
    world.poll();
    const std::span set(sets_.begin() + set_begins_[image], sets_.begin() + set_begins_[image + 1]);
    // The image is in its own set, so the sum is at least 1.
    float sum = 0;
    for (auto& [member, value] : set) sum += value = std::exp(-space.squared_gap(image, member));
    for (Weight& weight : set) weight.value /= sum;
  }
  std::vector<std::size_t> offsets{0};
  for (int rank = 0; rank < world.size(); ++rank) {
    offsets.push_back(set_begins_[even_part(space.size(), world.size(), rank).end] *
                      sizeof(Weight));
  }
  world.all_gather(std::as_writable_bytes(std::span(sets_)), offsets);
}

/// The mean of the sets of its k2 nearest.
std::vector<Reranker::Weight> Reranker::encoding(Index image) const {
  const std::span<const Neighbour> nearest = nearest_.of(image, how_.k2);
  std::vector<Weight> all;
  for (const Neighbour& other : nearest) {
    all.insert(all.end(), sets_.begin() + set_begins_[other.image],
               sets_.begin() + set_begins_[other.image + 1]);
  }
  std::ranges::stable_sort(all, {}, &Weight::image);
  std::vector<Weight> means;
  for (const auto& [member, value] : all) {
    if (means.empty() || means.back().image != member) means.push_back({member});
    means.back().value += value / static_cast<float>(nearest.size());
  }
  return means;
}

void Reranker::rerank(Index query, std::span<float> similarities) const {
  std::vector<float> overlaps(similarities.size());
  for (const auto& [member, own] : encoding(query)) {
    for (const auto& [place, value] : holders_[member]) overlaps[place] += std::min(own, value);
  }
  const auto lambda = static_cast<float>(how_.lambda);
  for (std::size_t i = 0; i < overlaps.size(); ++i) {
    const float jaccard = std::max(1 - overlaps[i] / (2 - overlaps[i]), 0.0F);
    similarities[i] = -((1 - lambda) * jaccard + lambda * (highest_similarity_ - similarities[i]));
  }
}

}  // namespace lockstep::tasks::reid
