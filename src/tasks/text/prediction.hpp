#pragma once

#include <memory>

#include "lockstep/data/dataset.hpp"
#include "lockstep/tasks/task.hpp"

#include "tasks/text/options.hpp"

// The arguments must outlive the predictor and the illustrator.

namespace lockstep::tasks::text {

std::shared_ptr<const Predictor> predictor(const Options& options);
std::shared_ptr<const Illustrator> illustrator(const Options& options,
                                               const data::Dataset& dataset);

}  // namespace lockstep::tasks::text
