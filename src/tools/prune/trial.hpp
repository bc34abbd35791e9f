#pragma once

#include "lockstep/run/model/model.hpp"

#include "tools/prune/ranking.hpp"

namespace lockstep::tools {

/// What a model scores and costs.
struct ModelScore {
  run::Evaluation evaluation;
  Index parameters = 0;
  run::InferenceCost cost;

  double ap50() const { return evaluation.metrics.at("AP50"); }
};

/// Collective.
ModelScore assess(run::Trainer& trainer);

/// A pruned model, tried out.
struct Trial {
  double ratio = 0;
  Cut cut;
  Detector model;
  ModelScore score;
  /// Whether recomputed statistics scored worse than the folded ones, and were dropped.
  bool calibration_dropped = false;
};

/// Collective. Cuts `original` by `ratio`, recalibrates what is left and evaluates it.
Trial try_ratio(const run::NamedModel& named, const run::LoadedModel& loaded,
                const Detector& original, const Ranking& ranking, const PruneOptions& options,
                double ratio);

/// `recipe` with `changes`.
config::Recipe changed(const config::Recipe& recipe, const config::Settings& changes);

/// Under `model/`, as a checkpoint has them.
NamedTensors as_state(const NamedTensors& tensors);

}  // namespace lockstep::tools
