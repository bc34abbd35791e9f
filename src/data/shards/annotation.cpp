#include "lockstep/data/annotation.hpp"

#include <algorithm>
#include <iterator>

#include "lockstep/base/error.hpp"
#include "lockstep/data/shards/annotation_record.hpp"

namespace lockstep::data {
namespace {

/// Passes each member to `code`, in the order of a record.
template <class Coder, class SomeAnnotation>
void each_member(Coder& code, SomeAnnotation& annotation) {
  code.items(annotation.id);
  code.items(annotation.file);
  code.values(annotation.width, annotation.height, annotation.stated_size);
  code.length(annotation.objects);
  for (auto& object : annotation.objects) {
    code.values(object.label, object.box, object.area, object.crowd, object.difficult,
                object.dont_care);
    code.items(object.id);
    code.items(object.polygon);
  }
}

struct Encoder {
  std::vector<std::byte> record;

  void put(std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, std::back_inserter(record));
  }
  void values(const auto&... each) { (put(std::as_bytes(std::span(&each, 1))), ...); }
  void length(const auto& list) { values(static_cast<std::uint32_t>(list.size())); }
  void items(const auto& list) {
    length(list);
    put(std::as_bytes(std::span(list)));
  }
};

struct Decoder {
  std::span<const std::byte> rest;

  void require(std::size_t bytes) const {
    if (bytes > rest.size()) throw BadInput("the dataset is damaged: an annotation ends early");
  }
  void take(std::span<std::byte> bytes) {
    require(bytes.size());
    std::ranges::copy(rest.first(bytes.size()), bytes.begin());
    rest = rest.subspan(bytes.size());
  }
  void values(auto&... each) { (take(std::as_writable_bytes(std::span(&each, 1))), ...); }
  void length(auto& list) {
    std::uint32_t count = 0;
    values(count);
    require(count);
    list.resize(count);
  }
  void items(auto& list) {
    length(list);
    take(std::as_writable_bytes(std::span(list)));
  }
};

/// EXIF's orientations 5 to 8 swap the axes, and then mirror none, one or both.
void turn(Object& object, int orientation, double width, double height) {
  const bool mirror_x = orientation == 6 || orientation == 7;
  const bool mirror_y = orientation == 7 || orientation == 8;
  const Box was = object.box;
  object.box = {mirror_x ? width - was.bottom() : was.top,
                mirror_y ? height - was.right() : was.left, was.height, was.width};
  for (Point& point : object.polygon) {
    point = {mirror_x ? width - point.y : point.y, mirror_y ? height - point.x : point.x};
  }
}

void scale(Object& object, double width, double height) {
  Box& box = object.box;
  box = {box.left * width, box.top * height, box.width * width, box.height * height};
  object.area = box.width * box.height;
  for (Point& point : object.polygon) point = {point.x * width, point.y * height};
}

StatedSize compare_size(const Annotation& stated, Index width, Index height, int orientation) {
  constexpr int kFirstThatSwapsAxes = 5;
  if (stated.width <= 0 || stated.height <= 0) return StatedSize::right;
  if (stated.width == width && stated.height == height) return StatedSize::right;
  const bool swapped = stated.width == height && stated.height == width;
  return swapped && orientation >= kFirstThatSwapsAxes ? StatedSize::unturned : StatedSize::wrong;
}

}  // namespace

Box Annotation::clipped(const Box& box) const {
  const auto across = [&](double x) { return std::clamp(x, 0.0, static_cast<double>(width)); };
  const auto down = [&](double y) { return std::clamp(y, 0.0, static_cast<double>(height)); };
  return {across(box.left), down(box.top), across(box.right()) - across(box.left),
          down(box.bottom()) - down(box.top)};
}

std::vector<std::byte> encode_annotation(const Annotation& annotation) {
  Encoder encoder;
  each_member(encoder, annotation);
  return std::move(encoder.record);
}

Annotation decode_annotation(std::span<const std::byte> record) {
  Annotation annotation;
  Decoder decoder{record};
  each_member(decoder, annotation);
  return annotation;
}

Annotation fit_to_image(Annotation annotation, Units units, Index width, Index height,
                        int orientation) {
  annotation.stated_size = compare_size(annotation, width, height, orientation);
  annotation.width = width;
  annotation.height = height;
  const auto across = static_cast<double>(width);
  const auto down = static_cast<double>(height);
  for (Object& object : annotation.objects) {
    if (units == Units::fractions) scale(object, across, down);
    if (annotation.stated_size == StatedSize::unturned) turn(object, orientation, across, down);
  }
  return annotation;
}

}  // namespace lockstep::data
