#pragma once

#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/tasks/labelled_images.hpp"
#include "lockstep/tasks/task.hpp"

#include "tasks/reid/ranking.hpp"

namespace lockstep::tasks::reid {

/// The output of the prediction graph.
inline constexpr const char* kFeatures = "features";

/// The `eval` keys.
std::vector<config::Key> evaluation_keys();

RankingOptions ranking_options(const config::Recipe& recipe);

/// Throws BadInput if no query has a match.
void check_evaluation(const LabelledImages& images);

/// Collective. Ranks the gallery for each query by the model's features.
Metrics evaluate(const config::Recipe& recipe, const LabelledImages& images, Evaluator& evaluator);

}  // namespace lockstep::tasks::reid
