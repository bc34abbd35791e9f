#include "data/layouts/detection/common.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/data/image/polygon.hpp"

#include "data/layouts/survey/splits.hpp"

namespace lockstep::data {
namespace {

using Images = std::vector<AnnotatedImage>;

/// Fractions may hang a little over the edge.
constexpr double kLargestEdge = 1.05;

void name_images(Images& images) {
  std::set<std::string> ids;
  for (auto& [origin, annotation] : images) {
    if (annotation.id.empty()) {
      const std::string stem = stem_of(origin);
      std::uint32_t number = 0;
      const auto [stop, error] = std::from_chars(stem.data(), stem.data() + stem.size(), number);
      const bool is_number = error == std::errc() && stop == stem.data() + stem.size();
      annotation.id = is_number ? std::to_string(number) : json_string(stem);
      annotation.file = name_of(origin);
    }
    ids.insert(annotation.id);
  }
  // Names repeat across folders, and detections must say which image is meant.
  if (ids.size() == images.size()) return;
  for (AnnotatedImage& image : images) image.annotation.id = json_string(image.origin);
}

template <class Test>
bool any_object(const Images& images, const Test& test) {
  return std::ranges::any_of(images, [&](const AnnotatedImage& image) {
    return std::ranges::any_of(image.annotation.objects, test);
  });
}

/// A box that was dragged from right to left has a negative size.
void put_sizes_right(Source& source, Images& images) {
  for (AnnotatedImage& image : images) {
    for (Object& object : image.annotation.objects) {
      Box& box = object.box;
      if (box.width >= 0 && box.height >= 0) continue;
      box = {std::min(box.left, box.right()), std::min(box.top, box.bottom()), std::abs(box.width),
             std::abs(box.height)};
      object.area = std::abs(object.area);
      ++source.mended["Boxes with a negative size or swapped corners, put right"];
    }
  }
}

/// Whether boxes that should be in pixels are fractions of their images.
bool are_fractions(Source& source, const std::string& split, const Images& images) {
  const auto exceeds_a_pixel = [](const Object& object) {
    const Box& box = object.box;
    return std::max({box.left, box.top, box.width, box.height}) > kLargestEdge;
  };
  const auto is_under_a_pixel = [](const Object& object) {
    return !object.box.empty() && std::min(object.box.width, object.box.height) < 1;
  };
  if (any_object(images, exceeds_a_pixel) || !any_object(images, is_under_a_pixel)) return false;
  if (any_object(images, [](const Object& object) {
        return std::max(object.box.right(), object.box.bottom()) > kLargestEdge;
      })) {
    throw BadInput(
        "{}: the boxes of {} seem to be fractions of the image, and to start from their centres as "
        "YOLO's do. Convert them to pixels from the top left corner",
        source.root.string(), split);
  }
  source.notes.push_back(fmt::format(
      "No box of {} exceeds a pixel, so they are taken as fractions of the image.", split));
  return true;
}

/// A box outside its image shows only once that is read.
void require_something_to_learn(const Source& source, const Images& train) {
  const auto can_be_learnt = [](const Object& object) {
    return !object.crowd && !object.dont_care && !object.box.empty();
  };
  if (any_object(train, can_be_learnt) || !any_object(train, [](const Object&) { return true; }))
    return;
  throw BadInput(
      "{} has no box to learn from: each of its training boxes is a crowd, is empty, or is marked "
      "to be ignored or as illegible. Export them without iscrowd or that mark",
      source.root.string());
}

void check_class_names(const Source& source) {
  if (source.class_names.empty()) {
    throw BadInput("the {} dataset in {} has no class and no box", source.format,
                   source.root.string());
  }
  for (const std::string& name : source.class_names) {
    const auto is_control = [](unsigned char letter) { return letter < ' ' && letter != '\t'; };
    if (!name.empty() && std::ranges::none_of(name, is_control)) continue;
    throw BadInput(
        "the dataset in {} has a class {:.100}. Give it a name without control characters",
        source.root.string(), json_string(name));
  }
}

void drop_placeholders(Source& source, AnnotatedSplits& splits) {
  std::set<std::int32_t> placeholders;
  for (std::int32_t label = 0; label < std::ssize(source.class_names); ++label) {
    if (!is_placeholder_class(source.class_names[label])) continue;
    placeholders.insert(label);
    source.notes.push_back(fmt::format("{} is no class, and any boxes of it are left out.",
                                       source.class_names[label]));
  }
  drop_classes(source, splits, placeholders);
}

}  // namespace

void add_detection_splits(Source& source, AnnotatedSplits splits, Units units) {
  if (source.kind.empty()) source.kind = "detect";
  drop_placeholders(source, splits);
  for (const char* name : kSplits) {
    Images& images = splits[name];
    if (images.empty()) continue;
    name_images(images);
    put_sizes_right(source, images);
    if (std::string_view(name) == "train") require_something_to_learn(source, images);
    const bool in_fractions = units == Units::fractions || are_fractions(source, name, images);
    SourceSplit& split = source.splits.emplace_back(
        SourceSplit{.name = name, .units = in_fractions ? Units::fractions : Units::pixels});
    for (auto& [origin, annotation] : images) {
      // Fractions fit an image of any size.
      if (in_fractions) annotation.width = annotation.height = 0;
      source.files.push_back(origin);
      split.origins.push_back(std::move(origin));
      split.annotations.push_back(std::move(annotation));
    }
  }
  if (source.splits.empty() && source.faults.empty()) {
    throw BadInput("the {} dataset in {} lists no image", source.format, source.root.string());
  }
  if (!source.splits.empty()) check_class_names(source);
}

Object object_between(Point first, Point second) {
  const Box box{first.x, first.y, second.x - first.x, second.y - first.y};
  return {.box = box, .area = box.width * box.height};
}

Object object_around(const std::vector<Point>& points) {
  const Box box = bounds(points);
  return {.box = box, .area = box.width * box.height};
}

}  // namespace lockstep::data
