#include "lockstep/data/image/polygon.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::data {
namespace {

/// Twice the signed area of the triangle.
double corner_turn(Point a, Point b, Point c) {
  return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
}

bool lies_on(Point p, Point a, Point b) {
  return corner_turn(a, b, p) == 0 && (a.x - p.x) * (b.x - p.x) + (a.y - p.y) * (b.y - p.y) <= 0;
}

bool cross(Point a, Point b, Point c, Point d) {
  return corner_turn(a, b, c) * corner_turn(a, b, d) < 0 &&
         corner_turn(c, d, a) * corner_turn(c, d, b) < 0;
}

Polygon without_repeats(Polygon polygon) {
  polygon.erase(std::ranges::unique(polygon).begin(), polygon.end());
  if (polygon.size() > 1 && polygon.front() == polygon.back()) polygon.pop_back();
  return polygon;
}

}  // namespace

double area(const Polygon& polygon) {
  double twice = 0;
  for (std::size_t i = 2; i < polygon.size(); ++i) {
    twice += corner_turn(polygon[0], polygon[i - 1], polygon[i]);
  }
  return std::abs(twice) / 2;
}

double perimeter(const Polygon& polygon) {
  double length = 0;
  for (std::size_t i = 0; i < polygon.size(); ++i) {
    const Point next = polygon[(i + 1) % polygon.size()];
    length += std::hypot(next.x - polygon[i].x, next.y - polygon[i].y);
  }
  return length;
}

Box bounds(const Polygon& polygon) {
  const auto [left, right] = std::ranges::minmax(polygon, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(polygon, {}, &Point::y);
  return {left.x, top.y, right.x - left.x, bottom.y - top.y};
}

Flaw find_flaw(const Polygon& polygon) {
  const Polygon ring = without_repeats(polygon);
  const std::size_t count = ring.size();
  if (count < 3 ||
      std::ranges::all_of(ring, [&](Point p) { return corner_turn(ring[0], ring[1], p) == 0; })) {
    return Flaw::flat;
  }
  for (std::size_t edge = 0; edge < count; ++edge) {
    const Point a = ring[edge];
    const Point b = ring[(edge + 1) % count];
    // Every other point, and the edge that starts there.
    for (std::size_t other = edge + 2; other < edge + count; ++other) {
      const Point c = ring[other % count];
      if (lies_on(c, a, b) || cross(a, b, c, ring[(other + 1) % count])) return Flaw::tangled;
    }
  }
  return Flaw::none;
}

}  // namespace lockstep::data
