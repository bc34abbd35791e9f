#pragma once

#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/tasks/evaluator.hpp"

#include "tasks/text/options.hpp"

namespace lockstep::tasks::text {

/// The probability map, in fp32, of images of one size.
std::vector<graph::Output> build_map(graph::Graph& graph, ImageSize size, const Options& options);

using Detected = std::function<void(Index image, const std::vector<Detection>&)>;
/// Finds the text in the images of `batches`, on this rank alone.
void detect_text(const Evaluator& evaluator, const Images& images,
                 const std::vector<Batch>& batches, const Options& options,
                 const Detected& detected);

std::vector<PredictedItem> items_of(const std::vector<Detection>& detections);

/// Collective. Scores "val", and fills the evaluator's details on rank 0.
Metrics evaluate_text(Evaluator& evaluator, const data::Dataset& dataset, const Options& options);

}  // namespace lockstep::tasks::text
