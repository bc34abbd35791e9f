#include "tasks/text/targets.hpp"

#include <algorithm>
#include <cmath>

#include "tasks/text/marks.hpp"

namespace lockstep::tasks::text {
namespace {

/// Beyond any image. Filling a polygon visits all its rows, seen or not.
constexpr double kFar = 1 << 15;

void clamp(std::vector<Region>& regions, Point least, Point most) {
  for (Region& region : regions) {
    for (Point& p : region.polygon) {
      p = {std::clamp(p.x, least.x, most.x), std::clamp(p.y, least.y, most.y)};
    }
  }
}

double margin(const Polygon& polygon, double ratio) {
  return area(polygon) * (1 - ratio * ratio) / perimeter(polygon);
}

/// Empty if the text is too small to learn from. One that vanishes or falls apart shrinks by less.
std::vector<Polygon> shrunk_polygon(const Polygon& polygon, const TargetOptions& options) {
  const data::Box box = bounds(polygon);
  if (area(polygon) < 1 || std::min(box.width, box.height) < options.min_size) return {};
  std::vector<Polygon> pieces;
  for (int times = 1; times * options.shrink_ratio < 1 && pieces.size() != 1; ++times) {
    pieces = offset(polygon, -margin(polygon, times * options.shrink_ratio));
  }
  return pieces;
}

/// The whole numbers from `low` to `high` that are in `within`.
Range covered(double low, double high, Range within) {
  return {std::max(within.begin, static_cast<Index>(std::ceil(low))),
          std::min(within.end, static_cast<Index>(std::floor(high)) + 1)};
}

data::Rectangle covered(const data::Box& box, double more, const data::Rectangle& within) {
  return {covered(box.top - more, box.bottom() + more, within.rows),
          covered(box.left - more, box.right() + more, within.columns)};
}

class Painter {
 public:
  Painter(const TargetOptions& options, const Targets& targets)
      : options_(options),
        targets_(targets),
        text_(targets.marks.size(), 0),
        cared_for_(targets.marks.size(), kCaredFor),
        near_text_(targets.marks.size(), 0) {
    std::ranges::fill(targets.thresholds, 0.0F);
  }

  /// Regions that it cannot draw are no longer cared for.
  void draw_cores(std::vector<Region>& regions) {
    const auto [height, width] = targets_.size;
    clamp(regions, {0, 0}, {static_cast<double>(width - 1), static_cast<double>(height - 1)});
    for (auto& [polygon, dont_care] : regions) {
      const auto pieces = dont_care ? std::vector<Polygon>() : shrunk_polygon(polygon, options_);
      for (const Polygon& piece : pieces) fill(text_, targets_.size, piece, kText);
      dont_care = pieces.empty();
      if (dont_care) fill(cared_for_, targets_.size, polygon, 0);
    }
  }

  void draw_borders(const std::vector<Region>& regions) {
    for (const auto& [polygon, dont_care] : regions) {
      if (!dont_care && area(polygon) > 0) draw_border(polygon);
    }
  }

  void finish() const {
    const auto low = static_cast<float>(options_.threshold_low);
    const auto rise = static_cast<float>(options_.threshold_high - options_.threshold_low);
    const std::uint8_t* text = text_.data();
    const std::uint8_t* cared_for = cared_for_.data();
    const std::uint8_t* near_text = near_text_.data();
    const auto [size, marks, thresholds] = targets_;
    const std::size_t pixels = marks.size();
    std::uint8_t* mark = marks.data();
    float* threshold = thresholds.data();
#pragma omp simd
    for (std::size_t i = 0; i < pixels; ++i) {
      mark[i] = text[i] + cared_for[i] + near_text[i];
      threshold[i] = threshold[i] * rise + low;
    }
  }

 private:
  void draw_border(const Polygon& polygon) {
    const double reach = margin(polygon, options_.shrink_ratio);
    const std::vector<Polygon> grown = offset(polygon, reach);
    if (grown.empty()) return;
    fill(near_text_, targets_.size, grown.front(), kNearText);
    const data::Rectangle page{{0, targets_.size.height}, {0, targets_.size.width}};
    const data::Rectangle surroundings = covered(bounds(grown.front()), 0, page);
    for (std::size_t i = 0; i < polygon.size(); ++i) {
      const Point a = polygon[i];
      const Point b = polygon[(i + 1) % polygon.size()];
      if (a != b) draw_edge(a, b, reach, covered(data::bounds({a, b}), reach, surroundings));
    }
  }

  /// Raises each pixel to its nearness to the edge: 1 on it, and 0 at `reach`. As in all published
  /// code, the distance is to the nearer end wherever the edge is seen under an acute angle.
  void draw_edge(Point a, Point b, double reach, const data::Rectangle& part) const {
    const double per_length = 1 / ((b.x - a.x) * (b.x - a.x) + (b.y - a.y) * (b.y - a.y));
    const double per_reach = 1 / reach;
    const auto first = static_cast<int>(part.columns.begin);
    const auto end = static_cast<int>(part.columns.end);
    for (Index y = part.rows.begin; y < part.rows.end; ++y) {
      float* row = &targets_.thresholds[y * targets_.size.width];
      const double ay = a.y - static_cast<double>(y);
      const double by = b.y - static_cast<double>(y);
#pragma omp simd
      for (int x = first; x < end; ++x) {
        const double ax = a.x - x;
        const double bx = b.x - x;
        const double cross = ax * by - ay * bx;
        const double to_a = ax * ax + ay * ay;
        const double to_b = bx * bx + by * by;
        const double to_end = to_a < to_b ? to_a : to_b;
        const double squared = ax * bx + ay * by > 0 ? to_end : cross * cross * per_length;
        const auto nearness = static_cast<float>(1 - std::sqrt(squared) * per_reach);
        row[x] = row[x] < nearness ? nearness : row[x];
      }
    }
  }

  TargetOptions options_;
  Targets targets_;
  std::vector<std::uint8_t> text_;
  std::vector<std::uint8_t> cared_for_;
  std::vector<std::uint8_t> near_text_;
};

}  // namespace

void draw_targets(std::vector<Region> regions, const TargetOptions& options,
                  const Targets& targets) {
  Painter painter(options, targets);
  clamp(regions, {-kFar, -kFar}, {kFar, kFar});
  if (options.threshold_first) painter.draw_borders(regions);
  painter.draw_cores(regions);
  if (!options.threshold_first) painter.draw_borders(regions);
  painter.finish();
}

}  // namespace lockstep::tasks::text
