#include <algorithm>
#include <mutex>
#include <utility>

#include "lockstep/base/numbers.hpp"
#include "lockstep/tasks/tiles.hpp"

namespace lockstep::tasks {
namespace {

/// As few as cover `length`, spread evenly.
std::vector<Range> spans_along(Index length, const Tiling& tiling) {
  const Index spare = length - tiling.side;
  if (spare <= 0) return {{0, length}};
  const Index steps =
      ceil_div(spare, std::max<Index>(1, share_of(1 - tiling.overlap, tiling.side)));
  std::vector<Range> spans;
  for (Index i = 0; i <= steps; ++i) {
    const Index begin = spare * i / steps;
    spans.push_back({begin, begin + tiling.side});
  }
  return spans;
}

io::Image cut_out(const io::Image& image, const data::Rectangle& place) {
  io::Image part{place.rows.size(), place.columns.size()};
  part.pixels.reserve(part.height * part.width * io::kChannels);
  for (Index y = place.rows.begin; y < place.rows.end; ++y) {
    const auto row = image.pixels.begin() + (y * image.width + place.columns.begin) * io::kChannels;
    part.pixels.insert(part.pixels.end(), row, row + part.width * io::kChannels);
  }
  return part;
}

/// The views of all images, end to end. An image is held from its first view to its last.
class ViewImages final : public Images {
 public:
  ViewImages(const Images& images, const Tiling& tiling) : images_(&images), held_(images.size()) {
    for (Index image = 0; image < images.size(); ++image) {
      for (const data::Rectangle& place : views_of(images.size_of(image), tiling)) {
        views_.push_back({image, place});
        ++held_[image].unseen;
      }
    }
  }

  Index size() const override { return std::ssize(views_); }
  Index source_of(Index index) const { return views_[index].image; }
  data::ImageSize size_of(Index index) const override {
    return {views_[index].place.rows.size(), views_[index].place.columns.size()};
  }

  io::Image image(Index index, Index /*reduction*/) const override {
    const auto& [source, place] = views_[index];
    Held& held = held_[source];
    const std::scoped_lock lock(held.mutex);
    if (held.image.pixels.empty()) held.image = images_->image(source, 1);
    if (--held.unseen > 0) return cut_out(held.image, place);
    io::Image last = std::exchange(held.image, {});
    if (place.rows.size() == last.height && place.columns.size() == last.width) return last;
    return cut_out(last, place);
  }

 private:
  struct View {
    Index image = 0;
    data::Rectangle place;
  };
  struct Held {
    std::mutex mutex;
    io::Image image;
    Index unseen = 0;
  };

  const Images* images_;
  std::vector<View> views_;
  mutable std::vector<Held> held_;
};

}  // namespace

std::vector<data::Rectangle> views_of(data::ImageSize image, const Tiling& tiling) {
  std::vector<data::Rectangle> views;
  for (const Range rows : spans_along(image.height, tiling)) {
    for (const Range columns : spans_along(image.width, tiling)) views.push_back({rows, columns});
  }
  if (views.size() > 1) views.push_back({{0, image.height}, {0, image.width}});
  return views;
}

std::vector<Prediction> predict_in_tiles(const Predictor& predictor, Evaluator& evaluator,
                                         const Images& images, float min_score,
                                         const Tiling& tiling) {
  const ViewImages views(images, tiling);
  std::vector<Prediction> in_views = predictor.predict(evaluator, views, {min_score});
  std::vector<std::vector<std::vector<PredictedItem>>> found(images.size());
  for (Index view = 0; view < views.size(); ++view) {
    std::vector<PredictedItem>& items = in_views[view].items;
    std::erase_if(items, [&](const PredictedItem& item) { return item.score < min_score; });
    found[views.source_of(view)].push_back(std::move(items));
  }
  std::vector<Prediction> merged(images.size());
  for (Index image = 0; image < images.size(); ++image) {
    merged[image].items = merge_views(images.size_of(image), tiling, std::move(found[image]));
  }
  return merged;
}

}  // namespace lockstep::tasks
