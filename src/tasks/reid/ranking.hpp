#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/task.hpp"

#include "tasks/reid/reranking.hpp"

/// Market-1501's protocol. A gallery image matches a query of its identity from another camera; one
/// of the same identity and camera is left out. A query without a match does not count.
namespace lockstep::tasks::reid {

inline constexpr Index kExampleMatches = 8;

struct Identities {
  std::span<const std::int32_t> labels;
  std::span<const std::int32_t> cameras;
};

struct RankingOptions {
  Distance distance = Distance::cosine;
  std::optional<Expansion> expansion;
  std::optional<Reranking> reranking;
};

struct QueryScore {
  /// The rank of the best match, from 1.
  Index first_rank = 0;
  double average_precision = 0;
  /// The number of matches over the rank of the last.
  double inverse_negative_penalty = 0;
};

/// Of equally similar images the earlier ranks first. Nothing if the query has no match.
std::optional<QueryScore> score_query(std::span<const float> similarities, std::int32_t label,
                                      std::int32_t camera, const Identities& gallery);

/// Whether some query has a match.
bool any_matchable(const Identities& queries, const Identities& gallery);
/// Throws BadInput if no query has a match.
void check_matchable(const Identities& queries, const Identities& gallery);

/// Collective: rank1, rank5, rank10, mAP and mINP. `features` has a row for each query and then for
/// each gallery image. Ranks share out blocks of queries, and hold one block's distances at a time.
/// `details` gets the examples and the worst queries, each with its matches as far as the first
/// right one, and at least kExampleMatches.
Metrics rank_gallery(comm::World& world, device::Device& device, Tensor features,
                     const Identities& queries, const Identities& gallery,
                     const RankingOptions& options, Details* details = nullptr);

/// Collective. Ranks as `rank_gallery` does, without identities: each query's `most` best matches.
std::vector<std::vector<PredictedItem>> match_gallery(comm::World& world, device::Device& device,
                                                      Tensor features, Index queries, Index most,
                                                      const RankingOptions& options);

}  // namespace lockstep::tasks::reid
