#pragma once

#include <memory>

#include "lockstep/tasks/labelled_images.hpp"

// `images` must outlive the predictor and the illustrator.

namespace lockstep::tasks::classify {

/// The output of the prediction graph.
inline constexpr const char* kLogits = "logits";

/// What an evaluation keeps of an example: the likeliest classes, and any more that it claims.
std::vector<PredictedItem> example_items(std::span<const float> logits, OutputKind kind);

std::shared_ptr<const Predictor> predictor(const LabelledImages& images, OutputKind kind);
std::shared_ptr<const Illustrator> illustrator(const LabelledImages& images, OutputKind kind);

}  // namespace lockstep::tasks::classify
