#pragma once

#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::comm {

/// The largest divisor of `batch` up to 8.
Index default_lanes(Index batch);

/// How a global batch is cut into lanes, and which of them one rank holds.
class Lanes {
 public:
  /// Throws BadInput, with values that would work, if `count` does not divide `batch` or there are
  /// more ranks than lanes.
  Lanes(Index batch, Index count, int ranks = 1, int rank = 0);

  /// `lanes: ranks`: a lane for each rank, added by the library's all-reduce in no fixed order.
  static Lanes one_per_rank(Index batch, int ranks, int rank);

  Index batch() const { return batch_; }
  Index count() const { return count_; }
  Index samples_per_lane() const { return batch_ / count_; }
  int ranks() const { return ranks_; }
  int rank() const { return rank_; }
  /// Whether sums follow the lane tree.
  bool ordered() const { return ordered_; }
  /// Whether all ranks hold equally many lanes.
  bool even() const { return count_ % ranks_ == 0; }

  Range lanes_of(int rank) const { return even_part(count_, ranks_, rank); }
  Range local_lanes() const { return lanes_of(rank_); }
  /// Positions in the global batch.
  Range samples_of(int rank) const;
  Range local_samples() const { return samples_of(rank_); }

  /// The largest complete subtrees that `rank` holds, left to right.
  std::vector<Range> subtrees_of(int rank) const;

 private:
  Index batch_;
  Index count_;
  int ranks_;
  int rank_;
  bool ordered_ = true;
};

}  // namespace lockstep::comm
