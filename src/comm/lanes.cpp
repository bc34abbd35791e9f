#include "lockstep/comm/lanes.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/tree.hpp"

namespace lockstep::comm {
namespace {

constexpr Index kMostDefaultLanes = 8;

Index largest_divisor_up_to(Index number, Index limit) {
  while (number % limit != 0) --limit;
  return limit;
}

/// Needs limit <= number.
Index smallest_divisor_from(Index number, Index limit) {
  while (number % limit != 0) ++limit;
  return limit;
}

void collect_subtrees(Range node, Range held, std::vector<Range>& subtrees) {
  if (node.end <= held.begin || node.begin >= held.end) return;
  if (node.begin >= held.begin && node.end <= held.end) return subtrees.push_back(node);
  const Index middle = node.begin + left_lanes(node.size());
  collect_subtrees({node.begin, middle}, held, subtrees);
  collect_subtrees({middle, node.end}, held, subtrees);
}

}  // namespace

Index default_lanes(Index batch) {
  return largest_divisor_up_to(batch, kMostDefaultLanes);
}

Lanes::Lanes(Index batch, Index count, int ranks, int rank)
    : batch_(batch), count_(count), ranks_(ranks), rank_(rank) {
  if (batch < 1 || count < 1) {
    throw BadInput("batch ({}) and lanes ({}) must be at least 1", batch, count);
  }
  if (batch % count != 0) {
    throw BadInput("{} lanes do not divide a batch of {}; set lanes={} or batch={}", count, batch,
                   largest_divisor_up_to(batch, std::min(count, batch)), round_up(batch, count));
  }
  if (ranks <= count) return;
  std::string remedy = fmt::format("lanes={} and batch={}", ranks, round_up(batch, ranks));
  if (batch % ranks == 0) {
    remedy = fmt::format("lanes={}", ranks);
  } else if (ranks < batch) {
    remedy = fmt::format("lanes={}, or {}", smallest_divisor_from(batch, ranks), remedy);
  }
  throw BadInput(
      "{} ranks are more than the {} lanes of this recipe (batch {}); use at most {} ranks, or set "
      "{}",
      ranks, count, batch, count, remedy);
}

Lanes Lanes::one_per_rank(Index batch, int ranks, int rank) {
  if (batch % ranks != 0) {
    throw BadInput("with lanes: ranks, {} ranks must divide the batch of {}; set batch={}", ranks,
                   batch, round_up(batch, ranks));
  }
  Lanes lanes(batch, ranks, ranks, rank);
  lanes.ordered_ = false;
  return lanes;
}

Range Lanes::samples_of(int rank) const {
  const Range lanes = lanes_of(rank);
  return {lanes.begin * samples_per_lane(), lanes.end * samples_per_lane()};
}

std::vector<Range> Lanes::subtrees_of(int rank) const {
  std::vector<Range> subtrees;
  collect_subtrees({0, count_}, lanes_of(rank), subtrees);
  return subtrees;
}

}  // namespace lockstep::comm
