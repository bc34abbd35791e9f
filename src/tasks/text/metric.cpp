#include "tasks/text/metric.hpp"

#include <algorithm>
#include <cmath>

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

/// The valid polygons of an image's labels.
struct Page {
  explicit Page(const std::vector<Region>& truths) {
    for (const auto& [polygon, dont_care] : truths) {
      if (find_flaw(polygon) != data::Flaw::none) continue;
      (dont_care ? unreadable : words).emplace_back(polygon);
    }
  }

  /// Whether a detection is either right or wrong.
  bool counts(const Polygon& polygon) const {
    if (find_flaw(polygon) != data::Flaw::none) return false;
    const Outline found(polygon);
    const auto hides = [&](const Outline& other) { return 2 * overlap(other, found) > found.size; };
    return std::ranges::none_of(unreadable, hides);
  }

  std::vector<Outline> words;
  std::vector<Outline> unreadable;
};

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
  const Page page(truths);
  std::vector<Outline> unmatched;
  for (const Detection& detection : detections) {
    if (page.counts(detection.polygon)) unmatched.emplace_back(detection.polygon);
  }

  Tally tally{.truths = std::ssize(page.words), .detections = std::ssize(unmatched)};
  for (const Outline& word : page.words) {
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

analysis::Comparison compare_words(const data::Annotation& image,
                                   std::vector<PredictedItem> found) {
  const std::vector<Region> regions = regions_of(image);
  const Page page(regions);
  std::erase_if(found, [&](const PredictedItem& item) { return !page.counts(item.polygon); });
  std::ranges::stable_sort(found, std::greater(), &PredictedItem::score);
  std::vector<analysis::Comparison::Truth> truths;
  truths.reserve(page.words.size());
  for (const Outline& word : page.words) truths.push_back({.outline = *word.polygon});
  std::vector<Outline> outlines;
  outlines.reserve(found.size());
  for (const PredictedItem& item : found) outlines.emplace_back(item.polygon);
  const auto iou = [&](Index outline, Index word) {
    const double shared = overlap(page.words[word], outlines[outline]);
    return shared / (page.words[word].size + outlines[outline].size - shared);
  };
  // Exactly half is too little.
  return {image.file, std::move(truths), found, iou, std::nextafter(0.5, 1.0)};
}

}  // namespace lockstep::tasks::text
