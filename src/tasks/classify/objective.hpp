#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/tasks/labelled_images.hpp"

// What a classifier is trained towards. With mixing, class weights or several classes an image, the
// feed gives each sample a target for each class. The targets carry every weight and normaliser, so
// the loss stays the plain mean of what each sample yields by itself.

namespace lockstep::tasks::classify {

inline constexpr const char* kMultiLabel = "model.multi_label";
inline constexpr const char* kClassWeights = "loss.class_weights";
inline constexpr const char* kBalance = "sampler.balance";

graph::Output loss_of(graph::Graph& graph, graph::Value logits, const config::Recipe& recipe,
                      const LabelledImages& images);

/// Throws BadInput if the class weights do not fit the dataset.
std::unique_ptr<data::Feed> feed_of(const config::Recipe& recipe, const LabelledImages& images);

/// Sentences for the start of a run.
std::vector<std::string> notes_on_weights(const config::Recipe& recipe,
                                          const LabelledImages& images);

/// The classes of a sample of `feed_of`, in words. Empty if its "labels" say all.
std::string describe_targets(const data::Feed& feed, Index step, Index position);

}  // namespace lockstep::tasks::classify
