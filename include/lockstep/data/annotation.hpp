#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

// Places are in pixels of the upright image, whose top left corner is (0, 0) and whose bottom right
// one is (width, height). Ids are JSON text, `42` or `"cat"`, so that outputs can repeat them.

namespace lockstep::data {

struct Point {
  double x = 0;
  double y = 0;

  friend bool operator==(const Point&, const Point&) = default;
};

struct Box {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;

  double right() const { return left + width; }
  double bottom() const { return top + height; }
  bool empty() const { return width <= 0 || height <= 0; }

  friend bool operator==(const Box&, const Box&) = default;
};

struct Object {
  /// Indexes the class names.
  std::int32_t label = 0;
  /// As annotated, which is what evaluation scores: it may be empty, or cross the image's edge.
  Box box;
  /// The area in pixels. A COCO file gives that of the object's mask.
  double area = 0;
  /// Empty if the format has none.
  std::string id;
  /// Many objects in one box.
  bool crowd = false;
  bool difficult = false;
  /// Text that cannot be read; or COCO's `ignore`, which only training heeds.
  bool dont_care = false;
  /// The outline, if the object is text.
  std::vector<Point> polygon;

  friend bool operator==(const Object&, const Object&) = default;
};

/// How the size that an annotation file stated compares with the image's.
enum class StatedSize : std::uint8_t {
  /// The stated size is the image's, or none was stated.
  right,
  /// The stated size is the image's before EXIF turned it. The objects have been turned with it.
  unturned,
  wrong,
};

/// What is known of one image.
struct Annotation {
  std::string id;
  std::string file;
  Index width = 0;
  Index height = 0;
  StatedSize stated_size = StatedSize::right;
  std::vector<Object> objects;

  /// The part of `box` that is in the image.
  Box clipped(const Box& box) const;

  friend bool operator==(const Annotation&, const Annotation&) = default;
};

}  // namespace lockstep::data
