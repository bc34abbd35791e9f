#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/task.hpp"

/// Market-1501's protocol. A gallery image matches a query of its identity from another camera; one
/// of the same identity and camera is left out. A query without a match does not count.
namespace lockstep::tasks::reid {

struct Identities {
  std::span<const std::int32_t> labels;
  std::span<const std::int32_t> cameras;
};

struct Embedded {
  /// [images, width], each row of length 1.
  Tensor features;
  Identities identities;
};

struct QueryScore {
  double first_is_match = 0;
  double average_precision = 0;
  /// The number of matches over the rank of the last.
  double inverse_negative_penalty = 0;
};

/// Of equally similar images the earlier ranks first. Nothing if the query has no match.
std::optional<QueryScore> score_query(std::span<const float> similarities, std::int32_t label,
                                      std::int32_t camera, const Identities& gallery);

/// Throws BadInput if no query has a match.
void check_matchable(const Identities& queries, const Identities& gallery);

/// Collective: rank1, mAP and mINP by cosine similarity. Ranks share out blocks of queries, and
/// hold one block's similarities at a time.
Metrics rank_gallery(comm::World& world, device::Device& device, const Embedded& queries,
                     const Embedded& gallery);

}  // namespace lockstep::tasks::reid
