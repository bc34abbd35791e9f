#pragma once

#include <memory>

#include "lockstep/tasks/labelled_images.hpp"

// `images` must outlive the predictor and the illustrator.

namespace lockstep::tasks::classify {

/// The output of the prediction graph.
inline constexpr const char* kLogits = "logits";
/// How many classes an evaluation keeps of each example.
inline constexpr Index kExampleClasses = 3;

std::shared_ptr<const Predictor> predictor(const LabelledImages& images);
std::shared_ptr<const Illustrator> illustrator(const LabelledImages& images);

}  // namespace lockstep::tasks::classify
