#pragma once

#include "tasks/detect/ops/overlap.hpp"

namespace lockstep::tasks::darknet {

/// The direction in which Darknet moves a predicted box to raise its overlap with `truth`. It is
/// the gradient of no loss, and cfg files have their rates and weights from it, so each departure
/// from the overlap's derivative is kept.
LOCKSTEP_HD detect::CentredBox box_step(detect::OverlapKind kind, const detect::CentredBox& box,
                                        const detect::CentredBox& truth) {
  using detect::CentredBox;
  using detect::OverlapKind;
  using detect::detail::kTinyArea;
  const auto x = detect::detail::extents(box.x, box.width, truth.x, truth.width);
  const auto y = detect::detail::extents(box.y, box.height, truth.y, truth.height);
  // A gap between the boxes counts as a shared length below zero.
  const float across = x.shared > 0 ? x.shared : box.width + truth.width - x.enclosing;
  const float down = y.shared > 0 ? y.shared : box.height + truth.height - y.enclosing;
  const float both = box.area() + truth.area() - across * down + kTinyArea;
  const float plain = across * down / both;
  const CentredBox shared_slope{x.by_centre * down, y.by_centre * across, x.by_size * down,
                                y.by_size * across};
  const CentredBox both_slope = CentredBox{0, 0, box.height, box.width} + -1.0F * shared_slope;

  CentredBox step;
  if (both > 0 && (kind == OverlapKind::iou || (x.shared > 0 && y.shared > 0))) {
    step = (1 / both) * (shared_slope + -plain * both_slope);
  }
  if (kind == OverlapKind::giou) {
    const float hull = x.enclosing * y.enclosing + kTinyArea;
    const CentredBox hull_slope = detect::detail::enclosing_slope(x, y.enclosing, y, x.enclosing);
    step = step + (1 / hull) * (both_slope + -(both / hull) * hull_slope);
  }
  // Each edge moves by half of a change of size, and Darknet leaves that half out.
  step = {step.x, step.y, 2 * step.width, 2 * step.height};
  if (kind == OverlapKind::iou || kind == OverlapKind::giou) return step;

  const float dx = truth.x - box.x;
  const float dy = truth.y - box.y;
  const float diagonal = x.enclosing * x.enclosing + y.enclosing * y.enclosing + kTinyArea;
  const float distance = (dx * dx + dy * dy) / diagonal;
  const CentredBox widening = detect::detail::enclosing_slope(x, x.enclosing, y, y.enclosing);
  // For the centre, the enclosing box's part has the opposite of its true sign.
  step = step + (2 / diagonal) * CentredBox{dx - distance * widening.x, dy - distance * widening.y,
                                            distance * widening.width, distance * widening.height};
  if (kind == OverlapKind::diou) return step;

  // The aspect's part is not divided by the box's squared diagonal.
  constexpr float kFourOverPiSquared = 0.40528473F;
  const float turn = atan2f(truth.width, truth.height) - atan2f(box.width, box.height);
  const float aspect = kFourOverPiSquared * turn * turn;
  const float divisor = 1 - plain + aspect + 1e-6F;
  const float alpha = divisor == 0 ? 0.0F : aspect / divisor;
  return step + 2 * alpha * kFourOverPiSquared * turn * CentredBox{0, 0, box.height, -box.width};
}

}  // namespace lockstep::tasks::darknet
