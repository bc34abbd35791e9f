#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/augmentation.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/nn/prepare_images.hpp"

// What the input of several tasks has in common.

namespace lockstep::tasks {

inline constexpr const char* kImageNetMean = "[0.485, 0.456, 0.406]";
inline constexpr const char* kImageNetStd = "[0.229, 0.224, 0.225]";

/// `image.mean` and `image.std`, with these defaults.
std::vector<config::Key> statistics_keys(const char* mean, const char* deviation);
nn::PixelStatistics pixel_statistics(const config::Recipe& recipe);

/// `data.<split>_annotations`, each of which names one of `kinds`, and `data.<split>_images`.
std::vector<config::Key> annotation_keys(std::string_view kinds);
/// Copies the values of `annotation_keys` into `options`.
void name_annotation_files(const config::Recipe& recipe, data::PackOptions& options);

/// The value of a key that holds two numbers. Throws BadInput unless the smaller comes first.
data::Interval interval(const config::Recipe& recipe, std::string_view key);

/// Declares the input that a feed fills as `field`.
graph::Value input_for(graph::Graph& graph, data::Field field);

}  // namespace lockstep::tasks
