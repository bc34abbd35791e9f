#include "run/predict/annotate.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/numbers.hpp"

namespace lockstep::run {

Index most_drawn_side(const Predicting& predicting) {
  if (has_logits(predicting.subject->output_kind)) return 640;
  // What tiles find is too small to show in less.
  return predicting.selection.tiling ? 8192 : 2048;
}

data::ImageSize at_most(data::ImageSize size, Index most_side) {
  const double scale = std::min(1.0, real(most_side) / real(std::max(size.height, size.width)));
  const auto side = [&](Index length) {
    return std::max<Index>(1, std::lround(real(length) * scale));
  };
  return {side(size.height), side(size.width)};
}

io::Image shrunk(const io::Image& image, data::ImageSize size) {
  tasks::pictures::Sheet sheet(size);
  sheet.paste(image, {{0, size.height}, {0, size.width}});
  return sheet.finish();
}

io::Image annotate(const Predicting& predicting, io::Image image, data::ImageSize whole,
                   const std::vector<tasks::PredictedItem>& items) {
  const PredictionJob& subject = *predicting.subject;
  const tasks::pictures::Scene scene{std::move(image), whole, most_drawn_side(predicting),
                                     predicting.selection.tiling.value_or(tasks::Tiling()).side};
  if (subject.output_kind == tasks::OutputKind::polygons) return with_polygons(scene, items);
  if (has_logits(subject.output_kind)) return with_classes(scene, items, subject.classes.names);
  return with_boxes(scene, items, subject.classes.names);
}

}  // namespace lockstep::run
