#pragma once

#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/tasks/evaluator.hpp"

#include "tasks/text/options.hpp"

namespace lockstep::tasks::text {

/// The probability map, in fp32, of images of one size.
std::vector<graph::Output> build_map(graph::Graph& graph, ImageSize size, const Options& options);

/// Collective. Leaves what it found in the evaluator's details, as "detections.json".
Metrics evaluate_text(Evaluator& evaluator, const data::Split& split, const Options& options);

}  // namespace lockstep::tasks::text
