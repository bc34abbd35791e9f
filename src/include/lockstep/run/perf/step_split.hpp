#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/format.hpp"
#include "lockstep/comm/meter.hpp"

// Where the time of a step goes, and what follows from that.

namespace lockstep::run {

/// One rank's mean step. Times are in seconds.
struct StepSplit {
  /// Waiting for the loader.
  double data = 0;
  double compute = 0;
  comm::Usage statistics;
  comm::Usage gradients;

  double exchange() const { return statistics.seconds + gradients.seconds; }
  double total() const { return data + compute + exchange(); }
  /// Takes off the gradients' time as much as can pass during the backward pass.
  void hide_gradients();
};

struct RankSplit {
  std::string host;
  /// The number of lanes that the rank holds.
  Index lanes = 1;
  StepSplit step;
};

struct Bottleneck {
  enum class Kind {
    loader,
    straggler,
    network,
    /// Ranks of one host wait for each other, and none is the slowest for long.
    crowding,
  };

  Kind kind = Kind::loader;
  /// What was seen, and the remedy.
  std::string message;
};

/// What holds the job back, unless it is compute on all ranks alike. `compression` is the recipe's
/// `gradients.compression`.
///
/// A rank inside a collective may be waiting for the link or for a later rank. But the rank that
/// comes last waits for the link alone, so only what every rank spends there is blamed on it.
std::optional<Bottleneck> find_bottleneck(const std::vector<RankSplit>& ranks,
                                          const std::string& compression);

/// What to set when the gradient exchange is too slow, as a clause.
std::string gradient_remedy(const std::string& compression);

/// The largest rank count up to `ranks` that gives all equally many lanes.
int even_rank_count(Index lanes, int ranks);

/// A line for each rank. Of more than `most`, those that compute longest and shortest are shown.
std::string split_table(const std::vector<RankSplit>& ranks, std::size_t most);

}  // namespace lockstep::run
