#include "data/layouts/text/common.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"

#include "data/layouts/layouts.hpp"

namespace lockstep::data {

namespace fs = std::filesystem;

AnnotatedImage text_image(const fs::path& origin) {
  return {origin, {.id = json_string(origin.filename()), .file = origin.filename()}};
}

void add_text(Source& source, AnnotatedImage& image, Polygon polygon, bool dont_care,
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
  image.annotation.objects.push_back(
      {.box = box, .area = size, .dont_care = dont_care, .polygon = std::move(polygon)});
}

void add_text_splits(Source& source, AnnotatedSplits splits) {
  if (splits["val"].empty() && !splits["test"].empty()) {
    std::swap(splits["val"], splits["test"]);
    source.val_is_test = true;
  }
  source.class_names = {"text"};
  add_detection_splits(source, std::move(splits), Units::pixels);
  source.kind = "text";
}

NamedSplits choose_text_splits(Source& source, const std::vector<fs::path>& candidates) {
  if (!source.named.splits.empty()) return source.named.splits;
  return splits_named_by(source,
                         source.description.empty() ? candidates : std::vector{source.description});
}

bool list_named_text(Source& source) {
  const NamedSplits& named = source.named.splits;
  if (named.empty() && source.description.empty()) return false;
  const fs::path first =
      source.root / (named.empty() ? source.description : named.begin()->second.annotations);
  if (is_pytorchocr_file(first)) {
    source.format = "pytorchocr";
    list_pytorchocr(source);
  } else if (is_paddleocr_file(first)) {
    source.format = "paddleocr";
    list_paddleocr(source);
  } else if (is_icdar_folder(first)) {
    source.format = "icdar";
    list_icdar(source);
  } else {
    return false;
  }
  return true;
}

}  // namespace lockstep::data
