#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

#include "lockstep/graph/footprint.hpp"

namespace lockstep::run {

/// What a model is set up for. Each includes those before it.
enum class Purpose { evaluation, calibration, training };

/// What a model takes on one rank's device. Training and evaluation take turns in one arena.
struct ModelSize {
  Index parameters = 0;
  /// Weights, gradients and optimiser state.
  std::size_t state_bytes = 0;
  /// The part of `state_bytes` that a checkpoint holds; 0 unless the model trains.
  std::size_t checkpoint_bytes = 0;
  /// A training step at the largest input size, with nothing frozen but what always is.
  graph::Footprint step;
  /// `step` as it would be without turns and recomputation.
  graph::Footprint plain_step;
  /// In how many turns `step` runs the rank's lanes.
  Index turns = 1;
  bool recomputes = false;
  std::size_t evaluation_bytes = 0;
  std::size_t calibration_bytes = 0;

  std::size_t arena_bytes() const {
    return std::max({step.arena_bytes, evaluation_bytes, calibration_bytes});
  }
  std::size_t total_bytes() const { return state_bytes + arena_bytes(); }
  /// On rank 0's host, at most: the state that is being written, the file that HDF5 builds from it,
  /// that file's image, and the state of the next checkpoint, which waits its turn.
  std::size_t saving_bytes() const { return 4 * checkpoint_bytes; }
};

/// What the step does to fit, with the memory that it saves and the arithmetic that it costs. Empty
/// if it fits as it is.
std::string describe_fitting(const ModelSize& size);

}  // namespace lockstep::run
