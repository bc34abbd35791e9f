#pragma once

#include <functional>
#include <span>

#include "lockstep/base/tensor.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/graph/plan.hpp"

namespace lockstep::tasks {

/// Work on `count` items, cut by index into chunks of `size`. A chunk is always done whole and by
/// one rank, so its bits do not depend on the number of ranks. A rank may have none.
struct Chunks {
  Index count = 0;
  Index size = 1;

  /// Chunk numbers.
  Range of_rank(int rank, int ranks) const { return even_part(ceil_div(count, size), ranks, rank); }
  Range items(Range chunks) const;
  Range items(Index chunk) const { return items(Range{chunk, chunk + 1}); }
};

/// Completes `rows`, [chunks.count, ...], of which each rank has filled its own chunks.
void share_rows(comm::World& world, const Chunks& chunks, Tensor& rows);

/// What a task evaluates with.
class Evaluator {
 public:
  /// A chunk of samples and its lanes, whatever the recipe's batch.
  static constexpr Index kChunk = 64;
  static constexpr Index kLanes = 8;

  /// `predictions` is the plan of a prediction_graph.
  Evaluator(comm::World& world, graph::Plan& predictions, device::Device& device, int threads)
      : world_(&world), predictions_(&predictions), device_(&device), threads_(threads) {}

  comm::World& world() const { return *world_; }
  /// For further plans, such as a ranking's.
  device::Device& device() const { return *device_; }

  /// Turns one sample's row of the model's output into what is kept of it.
  using Digest = std::function<void(Index sample, std::span<const float>, std::span<float> kept)>;

  /// Collective. Runs the model on each of the feed's first `count` samples, once, and gives every
  /// rank [count, width] of what `digest` keeps of `output`; a `width` of 0 means the output's own.
  /// Throws a Failure if the output is not finite.
  Tensor predict(const data::Feed& feed, Index count, const std::string& output, Index width,
                 const Digest& digest);

 private:
  comm::World* world_;
  graph::Plan* predictions_;
  device::Device* device_;
  int threads_;
};

/// Sets each of the plan's inputs that `batch` has.
void set_inputs(graph::Plan& plan, const NamedTensors& batch);

}  // namespace lockstep::tasks
