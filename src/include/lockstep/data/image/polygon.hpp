#pragma once

#include <vector>

#include "lockstep/data/annotation.hpp"

namespace lockstep::data {

/// Closed by an edge from the last point to the first.
using Polygon = std::vector<Point>;

/// Not negative. The lobes of a polygon that crosses itself count against each other.
double area(const Polygon& polygon);
double perimeter(const Polygon& polygon);
/// The bounding box. `polygon` must have a point.
Box bounds(const Polygon& polygon);

enum class Flaw {
  none,
  /// All its points lie on one line, or in one place.
  flat,
  /// It crosses or touches itself.
  tangled,
};

/// `none` if the polygon is valid in the sense of OGC's simple features. A point may be repeated at
/// once.
Flaw find_flaw(const Polygon& polygon);

}  // namespace lockstep::data
