#include "tasks/text/metric.hpp"

#include <algorithm>

namespace lockstep::tasks::text {
namespace {

/// A valid polygon.
struct Outline {
  explicit Outline(const Polygon& points)
      : polygon(&points), box(bounds(points)), size(area(points)) {}

  const Polygon* polygon;
  data::Box box;
  double size;
};

/// On a dense page, nearly all pairs are settled by their boxes.
double overlap(const Outline& a, const Outline& b) {
  const bool apart = a.box.right() <= b.box.left || b.box.right() <= a.box.left ||
                     a.box.bottom() <= b.box.top || b.box.bottom() <= a.box.top;
  return apart ? 0 : shared_area(*a.polygon, *b.polygon);
}

double ratio(double part, double whole) {
  return whole == 0 ? 0 : part / whole;
}

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  matches += other.matches;
  truths += other.truths;
  detections += other.detections;
  return *this;
}

Metrics Tally::metrics() const {
  const double precision = ratio(static_cast<double>(matches), static_cast<double>(detections));
  const double recall = ratio(static_cast<double>(matches), static_cast<double>(truths));
  return {{"precision", precision},
          {"recall", recall},
          {"hmean", ratio(2 * precision * recall, precision + recall)}};
}

Tally match(const std::vector<Region>& truths, const std::vector<Detection>& detections) {
  std::vector<Outline> words;
  std::vector<Outline> unreadable;
  for (const auto& [polygon, dont_care] : truths) {
    if (find_flaw(polygon) != data::Flaw::none) continue;
    (dont_care ? unreadable : words).emplace_back(polygon);
  }
  std::vector<Outline> unmatched;
  for (const Detection& detection : detections) {
    if (find_flaw(detection.polygon) != data::Flaw::none) continue;
    const Outline found(detection.polygon);
    const auto hides = [&](const Outline& other) { return 2 * overlap(other, found) > found.size; };
    if (std::ranges::none_of(unreadable, hides)) unmatched.push_back(found);
  }

  Tally tally{.truths = std::ssize(words), .detections = std::ssize(unmatched)};
  for (const Outline& word : words) {
    const auto partner = std::ranges::find_if(unmatched, [&](const Outline& found) {
      const double shared = overlap(word, found);
      return 2 * shared > word.size + found.size - shared;
    });
    if (partner == unmatched.end()) continue;
    unmatched.erase(partner);
    ++tally.matches;
  }
  return tally;
}

}  // namespace lockstep::tasks::text
