#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/error_analysis.hpp"
#include "lockstep/base/tensor.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/graph/plan.hpp"
#include "lockstep/tasks/predictor.hpp"
#include "lockstep/tasks/task.hpp"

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

/// What an evaluation finds besides its metrics.
struct Details {
  /// By metric, a fraction for each class; NaN where it is not defined.
  std::map<std::string, std::vector<double>> per_class;
  /// Text by file name, such as "detections.json", to be written beside the results. Only rank 0's
  /// count.
  std::map<std::string, std::string> files;
  /// The items in a few images, by sample, for the task's Illustrator. Only rank 0's count.
  std::map<Index, std::vector<PredictedItem>> examples;
  /// What went wrong, and as `examples` the items in the first of its worst images. Only rank 0's
  /// count.
  ErrorAnalysis errors;
  std::map<Index, std::vector<PredictedItem>> worst;
  /// The score from which the model's predictions should be reported, if it has one of its own.
  std::optional<double> model_threshold;
};

/// Where an evaluation gets Details::model_threshold.
struct ThresholdRule {
  /// Whether validation images choose it, by the best F1. Other images never do.
  bool may_choose = true;
  /// What the model has otherwise.
  std::optional<double> stored;
};

/// What a task evaluates with.
class Evaluator {
 public:
  /// A model on one rank's device.
  struct Model {
    graph::Variables* variables = nullptr;
    graph::State* state = nullptr;
    graph::Arena* arena = nullptr;
    /// The plan of its prediction_graph.
    graph::Plan* predictions = nullptr;
    ChunkShape chunk;
  };

  Evaluator(comm::World& world, const Model& model, int threads)
      : world_(&world), model_(model), threads_(threads) {}

  comm::World& world() const { return *world_; }
  /// For further plans, such as a ranking's.
  device::Device& device() const { return model_.arena->device(); }
  /// For loaders.
  int threads() const { return threads_; }
  /// For the task to fill.
  Details& details() { return details_; }
  ThresholdRule& threshold_rule() { return threshold_rule_; }

  using Build = std::function<std::vector<graph::Output>(graph::Graph&)>;
  /// This rank's own plan of the model for another input, with a lane for each of `batch` samples.
  /// If it needs more memory than was planned for training and `build_predictions`, it runs in
  /// `spare`, or is null without one.
  std::unique_ptr<graph::Plan> plan(Index batch, const Build& build,
                                    graph::Arena* spare = nullptr) const;

  /// Turns one sample's row of the model's output into what is kept of it.
  using Digest = std::function<void(Index sample, std::span<const float>, std::span<float> kept)>;

  /// Collective. Runs the model on each of the feed's first `count` samples, once, and gives every
  /// rank [count, width] of what `digest` keeps of `output`, flat; a `width` of 0 means the
  /// output's own. Throws a Failure if the output is not finite.
  Tensor predict(const data::Feed& feed, Index count, const std::string& output, Index width,
                 const Digest& digest);

  using Visit = std::function<void(Index sample, std::span<const float>)>;
  /// Runs the model on the feed's first `count` samples on this rank alone, and hands each row of
  /// `output` to `visit`.
  void predict_here(const data::Feed& feed, Index count, const std::string& output,
                    const Visit& visit) const;

 private:
  void run_chunks(const data::Feed& feed, const Chunks& chunks, Range which,
                  const std::string& output, const Visit& visit) const;

  comm::World* world_;
  Model model_;
  int threads_;
  Details details_;
  ThresholdRule threshold_rule_;
};

/// Sets each of the plan's inputs that `batch` has.
void set_inputs(graph::Plan& plan, const NamedTensors& batch);
/// Sets the plan's Graph::step, if it has one.
void set_step(graph::Plan& plan, Index step);

}  // namespace lockstep::tasks
