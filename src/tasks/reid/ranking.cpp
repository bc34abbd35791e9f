#include "tasks/reid/ranking.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "lockstep/base/error.hpp"

namespace lockstep::tasks::reid {
namespace {

constexpr Index kQueryBlock = 256;

/// Over the queries that have a match, in their order.
Metrics average(std::span<const QueryScore> scores) {
  Metrics metrics;
  double counted = 0;
  for (const QueryScore& score : scores) {
    if (score.first_rank == 0) continue;
    counted += 1;
    for (const Index k : {1, 5, 10})
      metrics[fmt::format("rank{}", k)] += score.first_rank <= k ? 1 : 0;
    metrics["mAP"] += score.average_precision;
    metrics["mINP"] += score.inverse_negative_penalty;
  }
  for (auto& [name, sum] : metrics) sum /= counted;
  return metrics;
}

}  // namespace

std::optional<QueryScore> score_query(std::span<const float> similarities, std::int32_t label,
                                      std::int32_t camera, const Identities& gallery) {
  const auto ranks_before = [&](Index a, Index b) {
    return similarities[a] != similarities[b] ? similarities[a] > similarities[b] : a < b;
  };
  std::vector<Index> matches;
  for (Index i = 0; i < std::ssize(similarities); ++i) {
    if (gallery.labels[i] == label && gallery.cameras[i] != camera) matches.push_back(i);
  }
  if (matches.empty()) return std::nullopt;

  // Only the matches are sorted; every stranger is counted into the gap where it falls.
  std::ranges::sort(matches, ranks_before);
  std::vector<Index> strangers_just_before(matches.size());
  for (Index i = 0; i < std::ssize(similarities); ++i) {
    if (gallery.labels[i] == label || !ranks_before(i, matches.back())) continue;
    ++strangers_just_before[std::ranges::lower_bound(matches, i, ranks_before) - matches.begin()];
  }
  double found = 0;
  double rank = 0;
  double precisions = 0;
  for (const Index strangers : strangers_just_before) {
    found += 1;
    rank += static_cast<double>(strangers + 1);
    precisions += found / rank;
  }
  return QueryScore{strangers_just_before[0] + 1, precisions / found, found / rank};
}

void check_matchable(const Identities& queries, const Identities& gallery) {
  std::map<std::int32_t, std::set<std::int32_t>> cameras_of;
  for (std::size_t i = 0; i < gallery.labels.size(); ++i) {
    cameras_of[gallery.labels[i]].insert(gallery.cameras[i]);
  }
  for (std::size_t i = 0; i < queries.labels.size(); ++i) {
    const auto& cameras = cameras_of[queries.labels[i]];
    if (cameras.size() > cameras.count(queries.cameras[i])) return;
  }
  throw BadInput(
      "no query can be matched: the gallery must show a query's identity from another camera. "
      "Check the identity and camera of each image");
}

Metrics rank_gallery(comm::World& world, device::Device& device, Tensor features,
                     const Identities& queries, const Identities& gallery,
                     const RankingOptions& options) {
  check_matchable(queries, gallery);
  const Chunks blocks{std::ssize(queries.labels), kQueryBlock};
  if (options.expansion) expand(world, device, features, *options.expansion);
  const FeatureSpace space(features, options.distance);
  std::optional<Reranker> reranker;
  if (options.reranking) reranker.emplace(world, device, space, blocks.count, *options.reranking);

  const Range others{blocks.count, space.size()};
  std::vector<float> block(std::min(blocks.size, blocks.count) * others.size());
  const auto row_of = [&](Index query) {
    return std::span(block).subspan(query % kQueryBlock * others.size(), others.size());
  };
  const auto keep = [&](Index query, Range part, std::span<const float> similarities) {
    std::ranges::copy(similarities, &row_of(query)[part.begin - others.begin]);
  };
  Tensor scores = Tensor::zeros(DType::u8, {blocks.count, sizeof(QueryScore)});
  const auto score = [&](Range done) {
    for (Index query = done.begin; query < done.end; ++query) {
      if (reranker) reranker->rerank(query, row_of(query));
      scores.as<QueryScore>()[query] =
          score_query(row_of(query), queries.labels[query], queries.cameras[query], gallery)
              .value_or(QueryScore{});
    }
  };
  compare(world, device, space, {blocks, others, keep, score});
  share_rows(world, blocks, scores);
  return average(scores.as<QueryScore>());
}

}  // namespace lockstep::tasks::reid
