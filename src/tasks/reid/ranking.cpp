#include "tasks/reid/ranking.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/examples.hpp"

#include "tasks/analysis/ledger.hpp"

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

double badness_of(const QueryScore& score) {
  return score.first_rank == 0 ? 0 : 1 - score.average_precision;
}

/// Collective. Merges the examples and the worst queries that each rank has kept.
void keep_worst(comm::World& world, std::span<const QueryScore> scores, Details& details) {
  share_items(world, details.examples);
  share_items(world, details.worst);
  std::vector<double> badness(scores.size());
  std::ranges::transform(scores, badness.begin(), badness_of);
  details.errors.worst = analysis::worst_of(badness);
  const std::span<const Index> drawn = analysis::drawn_of(details.errors.worst);
  std::erase_if(details.worst,
                [&](const auto& entry) { return std::ranges::count(drawn, entry.first) == 0; });
}

using Ranked = std::function<void(Index query, std::span<const float> similarities)>;

/// Collective. Gives `ranked` each query of this rank's `blocks`, with its final similarities.
void rank_queries(comm::World& world, device::Device& device, Tensor features, const Chunks& blocks,
                  const RankingOptions& options, const Ranked& ranked) {
  if (options.expansion) expand(world, device, features, *options.expansion);
  const FeatureSpace space(features, options.distance);
  std::optional<Reranker> reranker;
  if (options.reranking) reranker.emplace(world, device, space, blocks.count, *options.reranking);

  const Range others{blocks.count, space.size()};
  std::vector<float> block(std::min(blocks.size, blocks.count) * others.size());
  const auto row_of = [&](Index query) {
    return std::span(block).subspan(query % blocks.size * others.size(), others.size());
  };
  const auto keep = [&](Index query, Range part, std::span<const float> similarities) {
    std::ranges::copy(similarities, &row_of(query)[part.begin - others.begin]);
  };
  const auto finish = [&](Range done) {
    for (Index query = done.begin; query < done.end; ++query) {
      if (reranker) reranker->rerank(query, row_of(query));
      ranked(query, row_of(query));
    }
  };
  compare(world, device, space, {blocks, others, keep, finish});
}

/// The `most` best of the gallery images that `counts` accepts. Of equally similar ones the earlier
/// is the better.
std::vector<Neighbour> best_matches(std::span<const float> similarities, Index most,
                                    const std::function<bool(Index)>& counts) {
  std::vector<Neighbour> all;
  for (std::int32_t i = 0; i < std::ssize(similarities); ++i) {
    if (counts(i)) all.push_back({i, similarities[i]});
  }
  most = std::min(most, std::ssize(all));
  std::ranges::partial_sort(all, all.begin() + most, std::less(), [](const Neighbour& match) {
    return std::pair(-match.similarity, match.image);
  });
  all.resize(most);
  return all;
}

std::vector<PredictedItem> items_of(std::span<const Neighbour> matches) {
  std::vector<PredictedItem> items;
  for (const auto& [image, similarity] : matches) items.push_back({image, similarity});
  return items;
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

bool any_matchable(const Identities& queries, const Identities& gallery) {
  std::map<std::int32_t, std::set<std::int32_t>> cameras_of;
  for (std::size_t i = 0; i < gallery.labels.size(); ++i) {
    cameras_of[gallery.labels[i]].insert(gallery.cameras[i]);
  }
  for (std::size_t i = 0; i < queries.labels.size(); ++i) {
    const auto& cameras = cameras_of[queries.labels[i]];
    if (cameras.size() > cameras.count(queries.cameras[i])) return true;
  }
  return false;
}

void check_matchable(const Identities& queries, const Identities& gallery) {
  if (any_matchable(queries, gallery)) return;
  throw BadInput(
      "no query can be matched: the gallery must show a query's identity from another camera. "
      "Check the identity and camera of each image");
}

Metrics rank_gallery(comm::World& world, device::Device& device, Tensor features,
                     const Identities& queries, const Identities& gallery,
                     const RankingOptions& options, Details* details) {
  check_matchable(queries, gallery);
  const Chunks blocks{std::ssize(queries.labels), kQueryBlock};
  Tensor scores = Tensor::zeros(DType::u8, {blocks.count, sizeof(QueryScore)});
  // This rank's worst queries so far, the worst first. Those of all ranks are among them.
  std::set<std::pair<double, Index>> worst;
  const auto score = [&](Index query, std::span<const float> similarities) {
    const std::int32_t label = queries.labels[query];
    const std::int32_t camera = queries.cameras[query];
    const QueryScore own = score_query(similarities, label, camera, gallery).value_or(QueryScore{});
    scores.as<QueryScore>()[query] = own;
    if (details == nullptr) return;
    const auto matches = [&] {
      return items_of(
          best_matches(similarities, std::max(kExampleMatches, own.first_rank), [&](Index image) {
            return gallery.labels[image] != label || gallery.cameras[image] != camera;
          }));
    };
    if (is_example(query, blocks.count)) details->examples[query] = matches();
    worst.emplace(-badness_of(own), query);
    if (std::ssize(worst) > analysis::kWorstDrawn) {
      const Index better = worst.extract(std::prev(worst.end())).value().second;
      if (better == query) return;
      details->worst.erase(better);
    }
    details->worst[query] = matches();
  };
  rank_queries(world, device, std::move(features), blocks, options, score);
  share_rows(world, blocks, scores);
  if (details != nullptr) keep_worst(world, scores.as<QueryScore>(), *details);
  return average(scores.as<QueryScore>());
}

std::vector<std::vector<PredictedItem>> match_gallery(comm::World& world, device::Device& device,
                                                      Tensor features, Index queries, Index most,
                                                      const RankingOptions& options) {
  const Index kept = std::min(most, features.shape[0] - queries);
  const Chunks blocks{queries, kQueryBlock};
  Tensor table = Tensor::zeros(DType::u8, {queries, kept, sizeof(Neighbour)});
  const auto row_of = [&](Index query) {
    return table.as<Neighbour>().subspan(query * kept, kept);
  };
  const auto keep = [&](Index query, std::span<const float> similarities) {
    std::ranges::copy(best_matches(similarities, kept, [](Index) { return true; }),
                      row_of(query).begin());
  };
  rank_queries(world, device, std::move(features), blocks, options, keep);
  share_rows(world, blocks, table);
  std::vector<std::vector<PredictedItem>> matches(queries);
  for (Index query = 0; query < queries; ++query) matches[query] = items_of(row_of(query));
  return matches;
}

}  // namespace lockstep::tasks::reid
