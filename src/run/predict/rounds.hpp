#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "lockstep/run/job.hpp"

namespace lockstep::run {

/// Work on a list of images that the ranks share, a few hundred each at a time, so that the results
/// in flight take little memory.
struct Rounds {
  /// For the progress bar.
  std::string activity;
  Index count = 0;
  /// A rank's images begin at a multiple of this.
  Index chunk = 1;
  /// Does some images, on one rank.
  std::function<std::string(Range images)> work;
  /// Gets what `work` gave, on every rank and in the images' order.
  std::function<void(Range images, std::string_view result)> take;
  /// The most that `work` is given at once, unless a chunk is more.
  Index most = 512;
};

/// Collective.
void run_rounds(const Job& job, const Rounds& rounds);

/// Calls `work` for each of `items`, on several threads.
void for_each_on_threads(Range items, int threads, const std::function<void(Index)>& work);

}  // namespace lockstep::run
