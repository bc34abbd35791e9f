#pragma once

#include <string>

#include "lockstep/data/image/polygon.hpp"

#include "data/layouts/detection/common.hpp"

// What the layouts for text detection share.

namespace lockstep::data {

/// A limit, since the time to tell whether a polygon crosses itself is quadratic in its points.
inline constexpr std::size_t kMostPolygonPoints = 2000;

/// Counts a polygon that is not valid. `where` opens the message if it is refused.
void add_text(Source& source, Annotation& image, Polygon polygon, bool dont_care,
              const std::string& where);

/// Without a "val", "test" takes its place, as in all published work.
void add_text_splits(Source& source, AnnotatedSplits splits);

}  // namespace lockstep::data
