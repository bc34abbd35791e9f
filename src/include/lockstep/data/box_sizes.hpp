#pragma once

#include <vector>

#include "lockstep/data/annotation.hpp"

namespace lockstep::data {

/// A width as x, and a height as y.
using BoxSize = Point;

/// By k-means with 1 - IoU as the distance, from a fixed seed; the smallest first. Fewer than
/// `count` if there are fewer different sizes.
std::vector<BoxSize> cluster_sizes(const std::vector<BoxSize>& sizes, Index count);

/// The mean over `sizes` of the highest IoU with an anchor about the same centre.
double mean_best_overlap(const std::vector<BoxSize>& anchors, const std::vector<BoxSize>& sizes);

}  // namespace lockstep::data
