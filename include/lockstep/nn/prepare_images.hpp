#pragma once

#include <array>

#include "lockstep/graph/graph.hpp"

namespace lockstep::nn {

/// For red, green and blue, with white at 1.
struct PixelStatistics {
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{1, 1, 1};
};

/// The part of augmentation that runs on the device. Each sample of `pixels` (u8, NHWC) is shifted,
/// flipped and erased as its row of `augmentations` says, and normalised into the activation type.
/// Padding is black; an erased pixel takes the mean.
graph::Value prepare_images(graph::Graph& graph, graph::Value pixels, graph::Value augmentations,
                            const PixelStatistics& statistics);

}  // namespace lockstep::nn
