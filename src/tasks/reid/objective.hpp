#pragma once

#include <vector>

#include "lockstep/tasks/labelled_images.hpp"

#include "tasks/reid/network.hpp"

namespace lockstep::tasks::reid {

/// The terms of the loss that the recipe gives a weight. Each is a mean over the global batch, and
/// over MGN's eight heads or five compared features. Throws BadInput if there is none, and
/// no teacher either.
std::vector<graph::Output> loss_terms(graph::Graph& graph, const config::Recipe& recipe,
                                      const LabelledImages& images, const Embeddings& embeddings);

/// Throws BadInput if a loss on pairs would find no negative in a batch.
void check_negatives(const config::Recipe& recipe);

}  // namespace lockstep::tasks::reid
