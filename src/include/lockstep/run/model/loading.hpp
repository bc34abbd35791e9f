#pragma once

#include <string>

#include "lockstep/run/job.hpp"
#include "lockstep/run/model/class_rows.hpp"
#include "lockstep/run/model/trainer.hpp"
#include "lockstep/run/model/weights.hpp"

// Putting weights into a model, with each class in its place.
namespace lockstep::run {

/// Whether the classes `wanted` can be sought among those of the weights by name. If one side has
/// only numbers and the other none, their order is all that there is to go by.
bool matches_by_name(const Weights& weights, const ClassNames& wanted);

/// Throws BadInput if the weights name their classes and those `wanted` have only numbers: a score
/// would rest on a guess at their order.
void require_names_to_score(const Weights& weights, const ClassNames& wanted);

/// Throws BadInput unless the `known` classes of `owner` include all that are `wanted`.
void require_classes(const std::string& owner, const ClassNames& known, const ClassNames& wanted);
/// Throws BadInput unless the weights of the recipe's `key` have all classes that are `wanted`, if
/// the two match by name.
void require_classes(const config::Recipe& recipe, const std::string& key, const Weights& weights,
                     const ClassNames& wanted);

enum class Loading {
  /// What the weights lack may start afresh, and they may be put in a slightly different model.
  to_train,
  /// Only the classifier may start afresh, since it is not used.
  for_features,
  whole,
};

/// Gives `trainer`, whose model is for the classes `wanted`, the recipe's `model.weights`.
void load_weights(const config::Recipe& recipe, Weights weights, const ClassNames& wanted,
                  Loading loading, Trainer& trainer, Log& log);

/// Gives the variables below `teacher.` the model of `distill.teacher`, for the classes `wanted`.
void load_teacher(const config::Recipe& recipe, Weights teacher, const ClassNames& wanted,
                  Trainer& trainer, Log& log);

}  // namespace lockstep::run
