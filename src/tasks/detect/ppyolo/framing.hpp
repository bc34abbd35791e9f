#pragma once

#include <optional>
#include <vector>

#include "lockstep/base/random.hpp"
#include "lockstep/data/augmentation.hpp"

#include "tasks/detect/inputs.hpp"

namespace lockstep::tasks::detect::ppyolo {

struct Expansion {
  double probability = 0.5;
  /// The most by which the sides grow.
  double ratio = 4;
};

/// SSD's crop.
struct Cropping {
  double probability = 1;
  /// Tried in a random order: the overlap that the crop must have with a box.
  std::vector<double> overlaps;
  /// Whether not cropping is one more choice beside `overlaps`.
  bool allow_whole = true;
  Index attempts = 50;
  data::Interval scale{0.3, 1};
  /// If unset, the sides are drawn apart.
  std::optional<data::Interval> aspect;
  /// Every box must reach the overlap, and not just one.
  bool cover_all = false;
  /// Overlap is measured against the box's own area, and not the union.
  bool over_box = false;
};

/// What expanding and cropping have made of a picture, with no pixel touched. All is in the
/// picture's own pixels.
class Framing {
 public:
  Framing(data::ImageSize picture, std::vector<Truth> truths);

  void expand(const Expansion& how, Random& random);
  void crop(const Cropping& how, Random& random);

  /// The whole result.
  const data::Rectangle& window() const { return window_; }
  /// The part of the window that shows the picture; the rest is fill.
  const data::Rectangle& shown() const { return shown_; }
  /// In fractions of the window.
  std::vector<Truth> truths(bool flip) const;

 private:
  std::optional<data::Rectangle> draw_crop(const Cropping& how, Random& random) const;
  bool try_crop(const data::Rectangle& crop, const Cropping& how, double overlap);

  data::Rectangle window_;
  data::Rectangle shown_;
  std::vector<Truth> truths_;
};

}  // namespace lockstep::tasks::detect::ppyolo
