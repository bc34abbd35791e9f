#pragma once

#include <memory>
#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/tasks/predictor.hpp"

#include "tasks/text/options.hpp"

// The model's inputs, and the feeds that fill them. A feed's arguments must outlive it.

namespace lockstep::tasks::text {

/// Declares "pixels" and "augmentations", and gives the normalised images.
graph::Value image_input(graph::Graph& graph, ImageSize size, const Options& options);
/// Declares the targets, and puts them beside `logits`.
Maps with_targets(graph::Graph& graph, const Logits& logits, ImageSize size);

std::vector<ImageSize> image_sizes(const Images& images);

/// Without a split, it gives noise with some words in it.
std::unique_ptr<data::Feed> training_feed(const data::Split* split, const Options& options);

/// At step i and position 0, the image inputs of `samples[i]`, at the size that the rule gives it.
std::unique_ptr<data::Feed> evaluation_feed(const Images& images, const std::vector<Index>& samples,
                                            const Options& options);

}  // namespace lockstep::tasks::text
