#pragma once

#include <memory>

#include "lockstep/base/shape.hpp"
#include "lockstep/base/tensor.hpp"
#include "lockstep/data/feed.hpp"

namespace lockstep::data {

/// Runs a feed on its own threads, a few steps ahead of one consumer. `feed` must outlive it.
class Loader {
 public:
  /// `positions` is this rank's part of the global batch. Either range may be empty.
  Loader(const Feed& feed, Range positions, Range steps, int threads);
  /// Waits only for the samples in progress.
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// The next step's fields, each [positions.size(), ...], valid until the next call. If the feed
  /// threw for this step, rethrows what its first such position threw.
  const NamedTensors& next();
  /// Whether `next` would return at once, and not throw.
  bool ready() const;

  /// The time spent so far inside `next`, waiting.
  double seconds_waiting() const;

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace lockstep::data
