#pragma once

#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

#include "data/layouts/survey/class_lists.hpp"
#include "data/layouts/survey/lists.hpp"
#include "data/layouts/syntax/lines.hpp"

// What the layouts for detection share.

namespace lockstep::data {

/// Applies the rules for boxes that all formats share, and gives the source its splits. An image
/// without an id gets its name: as a number, or else as a string.
void add_detection_splits(Source& source, AnnotatedSplits splits, Units units);

/// Between two opposite corners.
Object object_between(Point first, Point second);
/// `points` must have one.
Object object_around(const std::vector<Point>& points);

std::string json_string(const std::string& text);

}  // namespace lockstep::data
