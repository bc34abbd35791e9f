#include "tasks/detect/ppyolo/framing.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lockstep::tasks::detect::ppyolo {
namespace {

Index scaled(Range side, double factor) {
  return static_cast<Index>(static_cast<double>(side.size()) * factor);
}

/// A run of `length` that lies in `side`, or that holds it, at a random place.
Range placed(Range side, Index length, Random& random) {
  const Index slack = side.size() - length;
  const Index shift = slack == 0 ? 0 : random.below(std::abs(slack));
  const Index begin = side.begin + (slack < 0 ? -shift : shift);
  return {begin, begin + length};
}

Range common(Range a, Range b) {
  const Index begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

Truth edges_of(const data::Rectangle& part) {
  return {static_cast<double>(part.columns.begin), static_cast<double>(part.rows.begin),
          static_cast<double>(part.columns.end), static_cast<double>(part.rows.end)};
}

Truth clipped(Truth box, const Truth& frame) {
  box.left = std::clamp(box.left, frame.left, frame.right);
  box.right = std::clamp(box.right, frame.left, frame.right);
  box.top = std::clamp(box.top, frame.top, frame.bottom);
  box.bottom = std::clamp(box.bottom, frame.top, frame.bottom);
  return box;
}

double area(const Truth& box) {
  return (box.right - box.left) * (box.bottom - box.top);
}

bool holds_centre(const Truth& frame, const Truth& box) {
  const double x = (box.left + box.right) / 2;
  const double y = (box.top + box.bottom) / 2;
  return x >= frame.left && x < frame.right && y >= frame.top && y < frame.bottom;
}

}  // namespace

Framing::Framing(data::ImageSize picture, std::vector<Truth> truths)
    : window_{{0, picture.height}, {0, picture.width}},
      shown_(window_),
      truths_(std::move(truths)) {}

void Framing::expand(const Expansion& how, Random& random) {
  if (!random.chance(how.probability)) return;
  const double ratio = random.uniform(1, how.ratio);
  window_ = {placed(window_.rows, scaled(window_.rows, ratio), random),
             placed(window_.columns, scaled(window_.columns, ratio), random)};
}

void Framing::crop(const Cropping& how, Random& random) {
  if (truths_.empty() || !random.chance(how.probability)) return;
  const Index overlaps = std::ssize(how.overlaps);
  for (const Index choice : random.permutation(overlaps + (how.allow_whole ? 1 : 0))) {
    if (choice == overlaps) return;
    for (Index attempt = 0; attempt < how.attempts; ++attempt) {
      const std::optional<data::Rectangle> crop = draw_crop(how, random);
      if (crop && try_crop(*crop, how, how.overlaps[choice])) return;
    }
  }
}

std::optional<data::Rectangle> Framing::draw_crop(const Cropping& how, Random& random) const {
  double tall = random.uniform(how.scale.low, how.scale.high);
  double wide = 0;
  if (how.aspect) {
    const double share = tall * tall;
    const double stretch = std::sqrt(
        random.uniform(std::max(how.aspect->low, share), std::min(how.aspect->high, 1 / share)));
    wide = tall * stretch;
    tall /= stretch;
  } else {
    wide = random.uniform(how.scale.low, how.scale.high);
  }
  const Index height = scaled(window_.rows, std::min(tall, 1.0));
  const Index width = scaled(window_.columns, std::min(wide, 1.0));
  const bool too_slim = !how.aspect && (height > 2 * width || width > 2 * height);
  if (height == 0 || width == 0 || too_slim) return std::nullopt;
  return data::Rectangle{placed(window_.rows, height, random),
                         placed(window_.columns, width, random)};
}

bool Framing::try_crop(const data::Rectangle& crop, const Cropping& how, double overlap) {
  const Truth frame = edges_of(crop);
  const auto is_enough = [&](const Truth& box) {
    const double shared = area(clipped(box, frame));
    return shared >= overlap * (how.over_box ? area(box) : area(box) + area(frame) - shared);
  };
  if (!(how.cover_all ? std::ranges::all_of(truths_, is_enough)
                      : std::ranges::any_of(truths_, is_enough))) {
    return false;
  }
  std::vector<Truth> kept;
  for (const Truth& box : truths_) {
    if (holds_centre(frame, box)) kept.push_back(clipped(box, frame));
  }
  if (kept.empty()) return false;
  truths_ = std::move(kept);
  window_ = crop;
  shown_ = {common(shown_.rows, crop.rows), common(shown_.columns, crop.columns)};
  return true;
}

std::vector<Truth> Framing::truths(bool flip) const {
  const Truth frame = edges_of(window_);
  const auto across = [&](double x) { return (x - frame.left) / (frame.right - frame.left); };
  const auto down = [&](double y) { return (y - frame.top) / (frame.bottom - frame.top); };
  std::vector<Truth> result;
  result.reserve(truths_.size());
  for (const Truth& box : truths_) {
    result.push_back({flip ? 1 - across(box.right) : across(box.left), down(box.top),
                      flip ? 1 - across(box.left) : across(box.right), down(box.bottom), box.label,
                      box.weight});
  }
  return result;
}

}  // namespace lockstep::tasks::detect::ppyolo
