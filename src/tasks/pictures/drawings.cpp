#include "lockstep/tasks/pictures/drawings.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/format.h>

#include "lockstep/base/numbers.hpp"
#include "lockstep/data/image/polygon.hpp"
#include "lockstep/io/lettering.hpp"

namespace lockstep::tasks::pictures {
namespace {

constexpr Index kLeastSide = 256;
/// For tags, which must not hide the objects.
constexpr Index kLeastTaggedSide = 512;
/// Letters and lines grow in pictures that are larger than this.
constexpr double kPlainSide = 900;

Index longer(data::ImageSize size) {
  return std::max(size.height, size.width);
}

data::ImageSize scaled(data::ImageSize size, double scale) {
  const auto side = [&](Index length) {
    return std::max<Index>(1, std::lround(real(length) * scale));
  };
  return {side(size.height), side(size.width)};
}

data::ImageSize drawn_size(data::ImageSize whole, Index least_side, Index most_side) {
  const Index side = std::min(std::max(longer(whole), least_side), most_side);
  return scaled(whole, real(side) / real(longer(whole)));
}

data::Rectangle at(Index top, Index left, data::ImageSize size) {
  return {{top, top + size.height}, {left, left + size.width}};
}

double viewed_share(const Scene& scene) {
  if (scene.viewed_side == 0) return 1;
  return std::min(1.0, real(scene.viewed_side) / real(longer(scene.whole)));
}

/// A scene that fills a sheet.
struct Stage {
  Stage(const Scene& scene, Index least_side)
      : whole(scene.whole),
        size(drawn_size(whole, least_side, scene.most_side)),
        sheet(size, std::max(1.0, viewed_share(scene) * real(longer(size)) / kPlainSide)) {
    sheet.paste(scene.image, at(0, 0, size));
  }

  /// Kept inside the sheet, where its line shows.
  data::Point place(data::Point point) const {
    return {
        std::clamp(point.x * real(size.width) / real(whole.width), 0.0, real(size.width - 1)),
        std::clamp(point.y * real(size.height) / real(whole.height), 0.0, real(size.height - 1))};
  }

  data::ImageSize whole;
  data::ImageSize size;
  Sheet sheet;
};

}  // namespace

std::string name_of(std::int32_t label, const std::vector<std::string>& classes) {
  if (label >= std::ssize(classes)) return "another class";
  const std::string& name = classes[label];
  if (name.empty() || !io::has_glyphs(name)) return fmt::format("class {}", label);
  // Isolated, so that a name that runs from the right takes no score along.
  return "\u2068" + name + "\u2069";
}

std::vector<data::Point> outline_of(const PredictedItem& item) {
  if (!item.polygon.empty()) return item.polygon;
  const auto& [left, top, right, bottom] = item.box;
  return {{left, top}, {right, top}, {right, bottom}, {left, bottom}};
}

Scene scene_of(const Images& images, Index index, Index most_side) {
  const data::ImageSize whole = images.size_of(index);
  const Index reduction =
      data::useful_reduction({at(0, 0, whole), at(0, 0, drawn_size(whole, 0, most_side))});
  return {images.image(index, reduction), whole, most_side};
}

Scene scene_of(io::Image image, Index most_side) {
  const data::ImageSize whole{image.height, image.width};
  return {std::move(image), whole, most_side};
}

io::Image plain(const Scene& scene) {
  return Stage(scene, kLeastSide).sheet.finish();
}

io::Image with_marks(const Scene& scene, const std::vector<Mark>& marks) {
  Stage stage(scene, kLeastTaggedSide);
  for (Mark mark : marks) {
    for (data::Point& point : mark.outline) point = stage.place(point);
    stage.sheet.outline(mark.outline, mark.colour, mark.thin);
  }
  for (const Mark& mark : marks) {
    if (mark.tag.empty()) continue;
    const data::Box box = data::bounds(mark.outline);
    stage.sheet.tag(mark.tag, stage.place({box.left, box.top}), mark.colour);
  }
  return stage.sheet.finish();
}

io::Image with_boxes(const Scene& scene, const std::vector<PredictedItem>& items,
                     const std::vector<std::string>& classes) {
  std::vector<Mark> marks;
  // The best are drawn last.
  for (const PredictedItem& item : std::views::reverse(items)) {
    const std::string score = item.score == 0 ? "" : fmt::format(" {:.2f}", item.score);
    marks.push_back({outline_of({.box = item.box}), colour_of(item.label),
                     name_of(item.label, classes) + score});
  }
  return with_marks(scene, marks);
}

io::Image with_polygons(const Scene& scene, const std::vector<PredictedItem>& items) {
  std::vector<Mark> marks;
  marks.reserve(items.size());
  for (const PredictedItem& item : items) marks.push_back({item.polygon, colour_of(0)});
  return with_marks(scene, marks);
}

io::Image with_classes(const Scene& scene, const std::vector<PredictedItem>& items,
                       const std::vector<std::string>& classes) {
  constexpr Index kMostBars = 10;
  constexpr Index kGap = 3;
  const data::ImageSize size = drawn_size(scene.whole, kLeastSide, scene.most_side);
  const Index width = std::max(size.width, kLeastSide);
  const double zoom = std::max(1.0, real(width) / real(kLeastTaggedSide));
  const Index line = Sheet({1, 1}, zoom).line_height();
  const Index bars = std::min(std::ssize(items), kMostBars);
  Sheet sheet({size.height + bars * (line + kGap) + kGap, width}, zoom);
  sheet.paste(scene.image, at(0, (width - size.width) / 2, size));
  for (Index i = 0; i < bars; ++i) {
    const PredictedItem& item = items[i];
    const Index top = size.height + kGap + i * (line + kGap);
    sheet.fill(at(top, 0, {line, std::lround(item.score * real(width))}), kBlue);
    const std::string share = fmt::format("{:.1f}%", 100 * item.score);
    const Index room = width - sheet.width_of(share);
    sheet.write(name_of(item.label, classes), top, 0, room);
    sheet.write(share, top, room, width - room);
  }
  return sheet.finish();
}

io::Image side_by_side(const std::vector<Tile>& tiles) {
  constexpr Index kHeight = 192;
  constexpr Index kLeastWidth = 64;
  constexpr Index kFrame = 3;
  constexpr Index kGap = 6;
  constexpr Index kAfterQuery = 14;
  const io::Image& query = tiles.front().image;
  const data::ImageSize cell{
      kHeight, std::clamp(kHeight * query.width / query.height, kLeastWidth, kLeastSide)};
  const Index line = Sheet({1, 1}).line_height();
  const data::ImageSize framed{cell.height + 2 * kFrame + line, cell.width + 2 * kFrame};
  Sheet sheet(
      {framed.height + 2 * kGap, std::ssize(tiles) * (framed.width + kGap) + kGap + kAfterQuery});
  for (Index i = 0; i < std::ssize(tiles); ++i) {
    const auto& [image, text, frame] = tiles[i];
    const Index left = kGap + i * (framed.width + kGap) + (i > 0 ? kAfterQuery : 0);
    sheet.fill(at(kGap, left, framed), frame);
    sheet.fill(at(kGap + kFrame, left + kFrame, cell), kPaper);
    const data::ImageSize size = scaled(
        {image.height, image.width},
        std::min(real(cell.height) / real(image.height), real(cell.width) / real(image.width)));
    sheet.paste(image, at(kGap + kFrame + (cell.height - size.height) / 2,
                          left + kFrame + (cell.width - size.width) / 2, size));
    sheet.write(text, kGap + kFrame + cell.height + 1, left + 1, framed.width);
  }
  return sheet.finish();
}

}  // namespace lockstep::tasks::pictures
