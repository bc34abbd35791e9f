#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lockstep/base/random.hpp"
#include "lockstep/data/image/warp.hpp"

namespace lockstep::tasks::detect::ppyolo {

enum class Property : std::uint8_t { brightness, contrast, saturation, hue };

enum class ColourModel : std::uint8_t {
  /// Pillow's enhancers, each clipped, and a hue on a circle of 256.
  pillow,
  /// The static graphs': brightness is added, contrast multiplies, and hue turns YIQ's chroma by
  /// that many half circles.
  linear,
};

struct Distortion {
  struct Span {
    double low = 0;
    double high = 0;
    double probability = 0;
  };

  ColourModel model = ColourModel::pillow;
  /// By Property.
  std::array<Span, 4> spans{};
  double probability = 1;
  /// Whether the order is random. If not, brightness comes first, and contrast second or last.
  bool shuffle = true;
  /// How many of the shuffled four are tried.
  Index count = 4;
};

struct Adjustment {
  Property property = Property::brightness;
  float amount = 1;
};

std::vector<Adjustment> draw_adjustments(const Distortion& distortion, Random& random);

/// Applies `adjustments` in order to `part` of the canvas. Contrast turns about the mean grey of
/// that part.
void adjust(const std::vector<Adjustment>& adjustments, ColourModel model,
            const data::Canvas& canvas, const data::Rectangle& part);

/// `pixels` becomes `share` of itself and the rest of `other`.
void blend(std::span<std::uint8_t> pixels, std::span<const std::uint8_t> other, double share);

}  // namespace lockstep::tasks::detect::ppyolo
