#pragma once

#include <cmath>

#include "lockstep/base/half.hpp"

/// The overlap of boxes, for kernels.
namespace lockstep::tasks::detect {

/// A box by its centre and size, or a derivative by each of those four.
struct CentredBox {
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;

  LOCKSTEP_HD static CentredBox at(const float* four) {
    return {four[0], four[1], four[2], four[3]};
  }
  LOCKSTEP_HD float area() const { return width * height; }
};

LOCKSTEP_HD CentredBox operator+(const CentredBox& a, const CentredBox& b) {
  return {a.x + b.x, a.y + b.y, a.width + b.width, a.height + b.height};
}

LOCKSTEP_HD CentredBox operator*(float factor, const CentredBox& box) {
  return {factor * box.x, factor * box.y, factor * box.width, factor * box.height};
}

namespace detail {

/// Keeps boxes without area from dividing 0 by 0.
inline constexpr float kTinyArea = 1e-30F;

/// Two boxes along one axis.
struct Extents {
  /// The length that they share, or 0; and the length that encloses both.
  float shared;
  float enclosing;
  /// The derivatives of the shared length by the first box's centre and size, while they overlap.
  /// Those of the enclosing length are minus the first, and 1 minus the second.
  float by_centre;
  float by_size;
};

LOCKSTEP_HD Extents extents(float centre, float size, float other_centre, float other_size) {
  const float low = centre - size / 2;
  const float high = centre + size / 2;
  const float other_low = other_centre - other_size / 2;
  const float other_high = other_centre + other_size / 2;
  const float low_inside = low > other_low ? 1.0F : 0.0F;
  const float high_inside = high < other_high ? 1.0F : 0.0F;
  const float shared =
      (high < other_high ? high : other_high) - (low > other_low ? low : other_low);
  return {shared > 0 ? shared : 0.0F,
          (high < other_high ? other_high : high) - (low > other_low ? other_low : low),
          high_inside - low_inside, (high_inside + low_inside) / 2};
}

/// The derivative of `across` times the enclosing width plus `down` times the enclosing height.
LOCKSTEP_HD CentredBox enclosing_slope(const Extents& x, float across, const Extents& y,
                                       float down) {
  return {-x.by_centre * across, -y.by_centre * down, (1 - x.by_size) * across,
          (1 - y.by_size) * down};
}

}  // namespace detail

LOCKSTEP_HD float iou(const CentredBox& a, const CentredBox& b) {
  const float shared = detail::extents(a.x, a.width, b.x, b.width).shared *
                       detail::extents(a.y, a.height, b.y, b.height).shared;
  return shared / (a.area() + b.area() - shared + detail::kTinyArea);
}

/// The IoU of two boxes with one centre.
LOCKSTEP_HD float centred_iou(float width, float height, float other_width, float other_height) {
  return iou({0, 0, width, height}, {0, 0, other_width, other_height});
}

enum class OverlapKind { iou, giou, diou, ciou };

struct Overlap {
  float value;
  /// By the predicted box. CIoU's alpha counts as a constant.
  CentredBox slope;
};

LOCKSTEP_HD Overlap overlap(OverlapKind kind, const CentredBox& predicted,
                            const CentredBox& truth) {
  const auto x = detail::extents(predicted.x, predicted.width, truth.x, truth.width);
  const auto y = detail::extents(predicted.y, predicted.height, truth.y, truth.height);
  const float shared = x.shared * y.shared;
  const CentredBox shared_slope =
      (shared > 0 ? 1.0F : 0.0F) * CentredBox{x.by_centre * y.shared, y.by_centre * x.shared,
                                              x.by_size * y.shared, y.by_size * x.shared};
  const float both = predicted.area() + truth.area() - shared + detail::kTinyArea;
  const CentredBox both_slope =
      CentredBox{0, 0, predicted.height, predicted.width} + -1.0F * shared_slope;
  const float plain = shared / both;
  const CentredBox plain_slope = (1 / both) * (shared_slope + -plain * both_slope);
  if (kind == OverlapKind::iou) return {plain, plain_slope};

  if (kind == OverlapKind::giou) {
    const float hull = x.enclosing * y.enclosing + detail::kTinyArea;
    const float filled = both / hull;
    const CentredBox hull_slope = detail::enclosing_slope(x, y.enclosing, y, x.enclosing);
    return {plain - 1 + filled, plain_slope + (1 / hull) * (both_slope + -filled * hull_slope)};
  }

  const float dx = predicted.x - truth.x;
  const float dy = predicted.y - truth.y;
  const float diagonal = x.enclosing * x.enclosing + y.enclosing * y.enclosing + detail::kTinyArea;
  const float distance = (dx * dx + dy * dy) / diagonal;
  const CentredBox distance_slope =
      (2 / diagonal) * (CentredBox{dx, dy, 0, 0} +
                        -distance * detail::enclosing_slope(x, x.enclosing, y, y.enclosing));
  const Overlap diou{plain - distance, plain_slope + -1.0F * distance_slope};
  if (kind == OverlapKind::diou) return diou;

  constexpr float kFourOverPiSquared = 0.40528473F;
  const float turn = atan2f(truth.width, truth.height) - atan2f(predicted.width, predicted.height);
  const float aspect = kFourOverPiSquared * turn * turn;
  const float alpha = aspect > 0 ? aspect / (fmaxf(1 - plain, 0) + aspect) : 0.0F;
  const float by_turn =
      2 * alpha * kFourOverPiSquared * turn /
      (predicted.width * predicted.width + predicted.height * predicted.height + detail::kTinyArea);
  return {diou.value - alpha * aspect,
          diou.slope + by_turn * CentredBox{0, 0, predicted.height, -predicted.width}};
}

}  // namespace lockstep::tasks::detect
