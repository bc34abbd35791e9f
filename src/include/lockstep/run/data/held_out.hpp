#pragma once

#include <string>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/run/job.hpp"
#include "lockstep/run/model/weights.hpp"
#include "lockstep/store/checkpoint.hpp"

// Which images a job trains on, which it scores, and whether those are in truth held out.

namespace lockstep::run {

/// `packed` as a run takes it: without its overlap, and scoring `eval.split`. A run that has so far
/// had all of `packed`, whose hash is then `resumed_hash`, goes on so.
data::Dataset for_training(const data::Dataset& packed, const config::Recipe& recipe, Log& log,
                           const std::string& resumed_hash = "");

/// `packed` as `eval` takes it: unless the command names a split, scoring all of it if it has no
/// splits, and a labelled "test" before a "val" that was drawn.
data::Dataset for_evaluation(const data::Dataset& packed, const config::Recipe& recipe, Log& log);

/// The images that the model in `checkpoint` has trained on. If it recorded none, they are taken
/// from `dataset`, if that is the one that it trained on.
store::TrainingImages training_images_of(const store::Checkpoint& checkpoint,
                                         const data::Dataset& dataset);
/// The images that `weights` have trained on; none if they are another program's.
store::TrainingImages training_images_of(const Weights& weights, const data::Dataset& dataset);
/// `known` and the images of `train`.
store::TrainingImages with_images_of(const data::Split& train, store::TrainingImages known);

/// What a score on `dataset` is of, for a model that has trained on `known`.
store::Scored scored_images(const data::Dataset& dataset, const store::TrainingImages& known);
/// Warns unless the images are held out.
void warn_of_training_images(const store::Scored& scored, Log& log);

}  // namespace lockstep::run
