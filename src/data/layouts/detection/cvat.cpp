// "CVAT for images": one XML file, with the shapes of every image.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/io/text.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/syntax/xml.hpp"

namespace lockstep::data {
namespace {

class CvatReader {
 public:
  CvatReader(Source& source, NamedClasses& classes, const std::string& path)
      : source_(&source),
        classes_(&classes),
        text_(read_xml_text(source.root / path, io::kMaxTextBytes)),
        file_(text_, source.root / path) {}

  std::vector<ListEntry> entries() {
    const pugi::xml_node root = file_.root("annotations", "CVAT");
    if (const pugi::xml_node track = root.child("track")) {
      file_.refuse(track, "this is CVAT's form for videos; export it as \"CVAT for images\"");
    }
    // In a task, a job or a project.
    for (const pugi::xml_node owner : root.child("meta").children()) {
      for (const pugi::xml_node label : owner.child("labels").children("label")) declare(label);
    }
    std::vector<ListEntry> found;
    for (const pugi::xml_node image : root.children("image")) found.push_back(entry_of(image));
    return found;
  }

 private:
  void declare(pugi::xml_node label) {
    const std::string_view type = label.child_value("type");
    for (const std::string_view other : {"tag", "points", "polyline", "skeleton", "cuboid"}) {
      if (type == other) return;
    }
    classes_->declare(file_.class_name(label, "name", label.child_value("name")));
  }

  double number(pugi::xml_node node, const char* name, const char* fallback = "") {
    return file_.coordinate(node, name, node.attribute(name).as_string(fallback));
  }

  /// The upright box around a rectangle or an ellipse that is turned about its centre.
  Object turned(pugi::xml_node shape, Point centre, Point half, bool is_round) {
    const double angle = number(shape, "rotation", "0") * std::numbers::pi / 180;
    const auto reach = [&](double along, double across) {
      along *= std::cos(angle);
      across *= std::sin(angle);
      return is_round ? std::hypot(along, across) : std::abs(along) + std::abs(across);
    };
    const Point extent{reach(half.x, half.y), reach(half.y, half.x)};
    return object_between({centre.x - extent.x, centre.y - extent.y},
                          {centre.x + extent.x, centre.y + extent.y});
  }

  /// Nothing for a shape without an area.
  std::optional<Object> object_of(pugi::xml_node shape) {
    const std::string_view kind = shape.name();
    const auto point = [&](const char* x, const char* y) {
      return Point{number(shape, x), number(shape, y)};
    };
    if (kind == "box") {
      const Point first = point("xtl", "ytl");
      const Point second = point("xbr", "ybr");
      if (number(shape, "rotation", "0") == 0) return object_between(first, second);
      return turned(shape, {(first.x + second.x) / 2, (first.y + second.y) / 2},
                    {(second.x - first.x) / 2, (second.y - first.y) / 2}, false);
    }
    if (kind == "ellipse") return turned(shape, point("cx", "cy"), point("rx", "ry"), true);
    if (kind == "mask") {
      const Point corner = point("left", "top");
      const Point size = point("width", "height");
      return object_between(corner, {corner.x + size.x, corner.y + size.y});
    }
    if (kind != "polygon") return std::nullopt;
    const std::vector<Point> points =
        file_.points(shape, "points", shape.attribute("points").value());
    return points.empty() ? std::nullopt : std::optional(object_around(points));
  }

  ListEntry entry_of(pugi::xml_node image) {
    ListEntry entry{image.attribute("name").value(), file_.line(image)};
    entry.annotation.width = std::llround(number(image, "width", "0"));
    entry.annotation.height = std::llround(number(image, "height", "0"));
    entry.split = split_named(image.attribute("subset").value()).split;
    for (const pugi::xml_node shape : image.children()) {
      std::optional<Object> object = object_of(shape);
      if (!object) {
        ++source_->mended["Tags, points, lines and other shapes without an area, left out"];
        continue;
      }
      if (std::string_view(shape.name()) != "box")
        ++source_->mended["Outlines, taken as the box around them"];
      const std::string name = file_.class_name(shape, "label", shape.attribute("label").value());
      object->label = classes_->label(name, file_.where(shape));
      entry.annotation.objects.push_back(std::move(*object));
    }
    return entry;
  }

  Source* source_;
  NamedClasses* classes_;
  std::string text_;
  XmlFile file_;
};

}  // namespace

bool is_cvat(const Glance& file) {
  return file.extension == ".xml" && file.has("<annotations") &&
         (file.has("<image ") || file.has("<track ") || file.has("<meta>"));
}

void read_cvat(Source& source) {
  NamedClasses classes(source);
  AnnotatedSplits splits =
      read_label_lists(source, [&](const std::string& file, const std::string&) {
        return CvatReader(source, classes, file).entries();
      });
  classes.finish(splits);
  add_detection_splits(source, std::move(splits), Units::pixels);
}

}  // namespace lockstep::data
