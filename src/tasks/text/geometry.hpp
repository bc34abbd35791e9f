#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/data/image/polygon.hpp"
#include "lockstep/data/resample.hpp"

namespace lockstep::tasks::text {

using data::ImageSize;
using data::Point;
using data::Polygon;

/// A word or a line of text.
struct Region {
  Polygon polygon;
  bool dont_care = false;
};

std::vector<Region> regions_of(const data::Annotation& annotation);

/// What is left of `polygon` when it grows by `distance`, or shrinks by a negative one, with round
/// corners. Its points are first truncated to whole numbers, as pyclipper does.
std::vector<Polygon> offset(const Polygon& polygon, double distance);

/// Both polygons must be valid.
double shared_area(const Polygon& a, const Polygon& b);

/// Sets the pixels of `map` in `polygon` and on its edge, as OpenCV does. Its points are truncated.
void fill(std::span<std::uint8_t> map, ImageSize size, const Polygon& polygon, std::uint8_t value);

}  // namespace lockstep::tasks::text
