#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tasks/text/geometry.hpp"

namespace lockstep::tasks::text {

struct TargetOptions {
  double shrink_ratio = 0.4;
  /// Text whose box has a shorter side is not cared for.
  double min_size = 8;
  /// The threshold far from an edge of text, and on one.
  double threshold_low = 0.3;
  double threshold_high = 0.7;
  /// As in PaddleOCR: the threshold map is drawn before polygons are clamped to the image, and
  /// before small ones are set aside.
  bool threshold_first = false;
};

/// What the network should give for one image, each [height, width].
struct Targets {
  ImageSize size;
  /// kText, kCaredFor and kNearText.
  std::span<std::uint8_t> marks;
  std::span<float> thresholds;
};

/// Writes every pixel. Beyond one pass over the page, the time follows the boxes of the edges.
void draw_targets(std::vector<Region> regions, const TargetOptions& options,
                  const Targets& targets);

}  // namespace lockstep::tasks::text
