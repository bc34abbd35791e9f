#pragma once

#include <memory>

#include "lockstep/tasks/labelled_images.hpp"

// `images` and `files`, which names the scored images, must outlive the predictor and the
// illustrator.

namespace lockstep::tasks::classify {

/// The output of the prediction graph.
inline constexpr const char* kLogits = "logits";

std::shared_ptr<const Predictor> predictor(const LabelledImages& images, OutputKind kind);
std::shared_ptr<const Illustrator> illustrator(const LabelledImages& images, OutputKind kind,
                                               const std::vector<std::string>& files);

}  // namespace lockstep::tasks::classify
