#pragma once

#include "lockstep/data/dataset.hpp"
#include "lockstep/run/model/weights.hpp"

// Each of these sets `model.anchors` in a recipe that leaves its detector's anchors open, and does
// nothing to any other. A run stores that recipe, so whatever opens the run needs no data for them.
namespace lockstep::run {

/// Collective. For a new run: those of its starting weights if these have a head, or else the ones
/// that fit the training split.
void choose_anchors(const Job& job, config::Recipe& recipe, const data::Dataset& dataset);

/// For a run that resumes: those of its `stored` recipe.
void keep_anchors(config::Recipe& recipe, const config::Recipe& stored);

/// Collective. For a model that is not trained further: those of its weights.
void adopt_anchors(const Job& job, config::Recipe& recipe, const Weights& weights);

}  // namespace lockstep::run
