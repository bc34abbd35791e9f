#include "data/pack/box_survey.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/ranges.h>

#include "data/pack/account.hpp"

namespace lockstep::data {
namespace {

constexpr double kInputSide = 416;
/// COCO's.
constexpr double kSmallArea = 32 * 32;
constexpr double kLargeArea = 96 * 96;
/// In pixels. Less is the rounding of fractions or of decimals.
constexpr double kEdgeTolerance = 0.05;
constexpr std::size_t kImagesNamed = 5;

}  // namespace

BoxSurvey::BoxSurvey(std::vector<std::string> class_names)
    : class_names_(std::move(class_names)),
      by_class_(class_names_.size()),
      images_by_class_(class_names_.size()) {}

void BoxSurvey::add(const std::string& split, const Annotation& annotation) {
  counts_.most = std::max(counts_.most, std::ssize(annotation.objects));
  if (annotation.objects.empty()) ++counts_.backgrounds;
  if (annotation.stated_size == StatedSize::unturned) ++counts_.turned;
  if (annotation.stated_size == StatedSize::wrong) {
    ++counts_.wrong_sizes;
    if (wrongly_sized_.size() < kImagesNamed) wrongly_sized_.push_back(annotation.file);
  }
  std::set<std::int32_t> labels;
  for (const Object& object : annotation.objects) labels.insert(object.label);
  for (const std::int32_t label : labels) ++images_by_class_[label];
  for (const Object& object : annotation.objects) add_object(object, annotation, split == "train");
}

void BoxSurvey::add_object(const Object& object, const Annotation& annotation, bool trains) {
  ++counts_.boxes;
  ++by_class_[object.label];
  if (object.crowd) ++counts_.crowds;
  if (object.difficult) ++counts_.difficult;
  if (object.area < kSmallArea) ++counts_.small;
  if (object.area > kLargeArea) ++counts_.large;
  const Box box = annotation.clipped(object.box);
  if (box.empty()) {
    ++counts_.empty;
    return;
  }
  if (std::max(object.box.width - box.width, object.box.height - box.height) > kEdgeTolerance) {
    ++counts_.over_the_edge;
  }
  const BoxSize size{box.width * kInputSide / static_cast<double>(annotation.width),
                     box.height * kInputSide / static_cast<double>(annotation.height)};
  if (trains && !object.crowd && !object.dont_care && size.x * size.y > 0) sizes_.push_back(size);
}

std::string BoxSurvey::describe_images() const {
  return describe_counts("Images by class", class_names_, images_by_class_);
}

std::string BoxSurvey::describe_anchors(Index count) const {
  const std::vector<BoxSize> anchors = cluster_sizes(sizes_, count);
  std::string text;
  for (const BoxSize anchor : anchors) {
    text += fmt::format("{}{:.0f},{:.0f}", text.empty() ? "" : ", ", std::max(anchor.x, 1.0),
                        std::max(anchor.y, 1.0));
  }
  return fmt::format(
      "For a Darknet cfg at {1} x {1}, {0} anchors with a mean best IoU of {2:.2f}: {3}",
      anchors.size(), kInputSide, mean_best_overlap(anchors, sizes_), text);
}

std::vector<std::string> BoxSurvey::notes() const {
  std::vector<std::string> notes{
      describe_counts("Boxes by class", class_names_, by_class_),
      fmt::format(
          "Boxes: {}, at most {} in an image; {} small (under 32 x 32), {} medium, {} large "
          "(over 96 x 96).",
          counts_.boxes, counts_.most, counts_.small, counts_.boxes - counts_.small - counts_.large,
          counts_.large)};
  const auto note = [&](const char* what, Index count) {
    if (count > 0) notes.push_back(fmt::format("{}: {}.", what, count));
  };
  note("Classes without a box", std::ranges::count(by_class_, 0));
  note("Images without a box, which are background", counts_.backgrounds);
  note("Crowds, not trained on", counts_.crowds);
  note("Difficult objects, not scored", counts_.difficult);
  note("Boxes that are empty or outside their image, not trained on", counts_.empty);
  note("Boxes over the edge, clipped for training", counts_.over_the_edge);
  note("Images annotated before EXIF turned them, whose boxes were turned too", counts_.turned);
  if (counts_.wrong_sizes > 0) {
    notes.push_back(fmt::format(
        "Images of another size than stated, whose boxes were not rescaled: {}, such as {}.",
        counts_.wrong_sizes, fmt::join(wrongly_sized_, ", ")));
  }
  for (const Index count : {6, 9}) {
    if (std::ssize(sizes_) >= count) notes.push_back(describe_anchors(count));
  }
  return notes;
}

}  // namespace lockstep::data
