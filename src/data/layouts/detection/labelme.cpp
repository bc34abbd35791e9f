// LabelMe's JSON file for each image.

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/pairs.hpp"
#include "data/layouts/syntax/json.hpp"

namespace lockstep::data {
namespace {

/// Without the copy of the image that it may hold, which is most of it.
std::string read_labelme_text(const std::filesystem::path& file) {
  std::string text = io::read_text(file);
  constexpr std::string_view kKey = "\"imageData\"";
  const std::size_t key = text.find(kKey);
  if (key == std::string::npos) return text;
  const std::size_t open = text.find_first_not_of(": \t\n", key + kKey.size());
  if (open == std::string::npos || text[open] != '"') return text;
  return text.substr(0, open + 1) + text.substr(std::min(text.find('"', open + 1), text.size()));
}

/// Points that the shape's box is the bounds of; none if it has no area.
std::vector<Point> outline_of(Source& source, const Json& shape, const std::string& where) {
  // The first versions had only polygons.
  const std::string kind = text_of(shape, "shape_type").value_or("polygon");
  std::vector<Point> points = points_of(shape, "points", where);
  if (kind.starts_with("point") || kind.starts_with("line") || points.size() < 2) {
    ++source.mended["Tags, points, lines and other shapes without an area, left out"];
    return {};
  }
  if (kind != "rectangle") ++source.mended["Outlines, taken as the box around them"];
  if (kind != "circle") return points;
  const auto [x, y] = points[0];
  const double radius = std::hypot(points[1].x - x, points[1].y - y);
  return {{x - radius, y - radius}, {x + radius, y + radius}};
}

Annotation labelme_annotation(Source& source, const std::string& text, const std::string& file,
                              NamedClasses& classes) {
  const Json all = parse_json(text, file);
  const auto side = [&](const char* key) {
    const double stated = parse_number(text_of(all, key).value_or("")).value_or(0);
    return static_cast<Index>(std::llround(std::clamp(stated, 0.0, kLargestCoordinate)));
  };
  std::vector<std::pair<std::int32_t, std::vector<Point>>> outlines;
  // Shapes of one class and group are parts of one object.
  std::map<std::pair<std::int32_t, std::string>, std::size_t> groups;
  for (Index count = 0; const Json& shape : member(all, "shapes", Json::value_t::array, file)) {
    const std::string where = fmt::format("{}, shape {}", file, ++count);
    const std::vector<Point> points = outline_of(source, shape, where);
    if (points.empty()) continue;
    const std::string name(trimmed(text_of(shape, "label").value_or("")));
    if (name.empty()) throw BadInput("{}: it has no \"label\"", where);
    const std::int32_t label = classes.label(name, where);
    std::size_t place = outlines.size();
    if (const auto group = text_of(shape, "group_id");
        group && text_of(shape, "shape_type") != "rectangle") {
      place = groups.try_emplace({label, *group}, place).first->second;
    }
    if (place == outlines.size()) outlines.push_back({label, {}});
    std::ranges::copy(points, std::back_inserter(outlines[place].second));
  }
  Annotation annotation{.width = side("imageWidth"), .height = side("imageHeight")};
  for (const auto& [label, points] : outlines) {
    annotation.objects.emplace_back(object_around(points)).label = label;
  }
  return annotation;
}

}  // namespace

bool is_labelme(const Glance& file) {
  return file.is_json_object() && file.has("\"shapes\"") &&
         (file.has("\"imagePath\"") || file.has("\"points\""));
}

void read_labelme(Source& source) {
  const auto stated_image = [&](const std::string& label) {
    const std::string file = source.root / label;
    return text_of(parse_json(read_labelme_text(file), file), "imagePath").value_or("");
  };
  NamedClasses classes(source);
  AnnotatedSplits splits;
  for (const auto& entry : pair_label_files(source, {.stated_image = stated_image})) {
    const std::vector<LabelPair>& pairs = entry.second;
    read_each(source, labels_in(pairs), read_labelme_text,
              [&](std::size_t i, const std::string& text) {
                splits[entry.first].push_back(
                    {pairs[i].image,
                     labelme_annotation(source, text, source.root / pairs[i].label, classes)});
              });
  }
  classes.finish(splits);
  add_detection_splits(source, std::move(splits), Units::pixels);
}

}  // namespace lockstep::data
