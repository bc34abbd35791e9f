#pragma once

#include <memory>

#include "lockstep/tasks/labelled_images.hpp"

// The arguments must outlive the predictor and the illustrator.

namespace lockstep::tasks::reid {

std::shared_ptr<const Predictor> predictor(const config::Recipe& recipe,
                                           const LabelledImages& images);
std::shared_ptr<const Illustrator> illustrator(const LabelledImages& images);

}  // namespace lockstep::tasks::reid
