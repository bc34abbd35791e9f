// Pascal VOC's XML file for each image.

#include <algorithm>
#include <cmath>

#include "lockstep/base/strings.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/pairs.hpp"
#include "data/layouts/syntax/xml.hpp"

namespace lockstep::data {
namespace {

Index stated_side(pugi::xml_node root, const char* name) {
  const double stated = parse_number(root.child("size").child_value(name)).value_or(0);
  return std::llround(std::clamp(stated, 0.0, kLargestCoordinate));
}

/// Only its own box: a <part> has one too.
Object voc_object(Source& source, XmlFile& file, pugi::xml_node object) {
  const pugi::xml_node box = object.child("bndbox");
  const auto corner = [&](const char* name) {
    return file.coordinate(box, name, box.child_value(name));
  };
  const double x1 = corner("xmin");
  const double y1 = corner("ymin");
  const double x2 = corner("xmax");
  const double y2 = corner("ymax");
  if (x1 > x2 || y1 > y2)
    ++source.mended["Boxes with a negative size or swapped corners, put right"];
  // Corners are pixels that count from 1, and both belong to the box; but not so fractions.
  const double width = std::abs(x2 - x1);
  const bool in_fractions = std::max({x1, y1, x2, y2}) <= 1 && width * std::abs(y2 - y1) > 0 &&
                            width * std::abs(y2 - y1) < 1;
  const double pixel = in_fractions ? 0 : 1;
  const Box place{std::min(x1, x2) - pixel, std::min(y1, y2) - pixel, width + pixel,
                  std::abs(y2 - y1) + pixel};
  const std::string difficult = lower_case(object.child_value("difficult"));
  if (x1 == x2 || y1 == y2)
    ++source.mended["Boxes that are a single point or line, not trained on"];
  return {.box = place,
          .area = place.width * place.height,
          .difficult = difficult == "true" || parse_number(difficult).value_or(0) != 0,
          .dont_care = x1 == x2 || y1 == y2};
}

Annotation voc_annotation(Source& source, XmlFile& file, NamedClasses& classes) {
  const pugi::xml_node root = file.root("annotation", "VOC");
  Annotation annotation{.width = stated_side(root, "width"), .height = stated_side(root, "height")};
  for (const pugi::xml_node object : root.children("object")) {
    if (!object.child("bndbox")) {
      ++source.mended["Objects without a bndbox, left out"];
      continue;
    }
    const std::string name = file.class_name(object, "name", object.child_value("name"));
    const std::int32_t label = classes.label(name, file.where(object));
    annotation.objects.emplace_back(voc_object(source, file, object)).label = label;
  }
  return annotation;
}

}  // namespace

bool is_voc(const Glance& file) {
  return file.extension == ".xml" && file.has("<annotation") && !file.has("<annotations");
}

void read_voc(Source& source) {
  const auto stated_image = [&](const std::string& label) -> std::string {
    const std::string text = read_small_xml(source.root / label);
    return XmlFile(text, source.root / label).root("annotation", "VOC").child_value("filename");
  };
  NamedClasses classes(source);
  AnnotatedSplits splits;
  for (const auto& entry : pair_label_files(source, {.stated_image = stated_image})) {
    const std::vector<LabelPair>& pairs = entry.second;
    read_each(
        source, labels_in(pairs), read_small_xml, [&](std::size_t i, const std::string& text) {
          XmlFile file(text, source.root / pairs[i].label);
          splits[entry.first].push_back({pairs[i].image, voc_annotation(source, file, classes)});
        });
  }
  classes.finish(splits);
  add_detection_splits(source, std::move(splits), Units::pixels);
}

}  // namespace lockstep::data
