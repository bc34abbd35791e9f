#include "data/layouts/text/common.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"

#include "data/layouts/survey/names.hpp"

namespace lockstep::data {

void add_text(Source& source, Annotation& image, Polygon polygon, bool dont_care,
              const std::string& where) {
  if (polygon.empty()) {
    ++source.mended["Polygons without a point, left out"];
    return;
  }
  if (polygon.size() > kMostPolygonPoints) {
    throw BadInput("{}: a polygon has {} points; simplify it to at most {}", where, polygon.size(),
                   kMostPolygonPoints);
  }
  for (const auto& [x, y] : polygon) {
    if (std::max(std::abs(x), std::abs(y)) <= kLargestCoordinate) continue;
    throw BadInput("{}: ({}, {}) is no place in an image; give points in pixels", where, x, y);
  }
  const Flaw flaw = find_flaw(polygon);
  if (flaw == Flaw::flat) {
    ++source.mended["Polygons that are a point or a line, which are neither learnt nor scored"];
  } else if (flaw == Flaw::tangled) {
    ++source.mended["Polygons that cross or touch themselves, which are not scored"];
  }
  const Box box = bounds(polygon);
  const double size = area(polygon);
  image.objects.push_back(
      {.box = box, .area = size, .dont_care = dont_care, .polygon = std::move(polygon)});
}

void add_text_splits(Source& source, AnnotatedSplits splits) {
  if (splits["val"].empty() && !splits["test"].empty()) {
    std::swap(splits["val"], splits["test"]);
    source.val_is_test = true;
  }
  for (auto& [split, images] : splits) {
    for (auto& [origin, annotation] : images) {
      annotation.file = name_of(origin);
      annotation.id = json_string(annotation.file);
    }
  }
  source.class_names = {"text"};
  add_detection_splits(source, std::move(splits), Units::pixels);
}

}  // namespace lockstep::data
