#pragma once

#include <memory>

#include "tasks/detect/detector.hpp"

// The arguments must outlive the predictor and the illustrator.

namespace lockstep::tasks::detect {

std::shared_ptr<const Predictor> predictor(const Setup& setup);
std::shared_ptr<const Illustrator> illustrator(const Setup& setup, const data::Dataset& dataset);

}  // namespace lockstep::tasks::detect
