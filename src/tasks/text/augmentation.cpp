#include "tasks/text/augmentation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/base/numbers.hpp"

namespace lockstep::tasks::text {
namespace {

using data::Affine;
using data::Box;

/// Flips and turns about the centre, and scales.
Affine draw_pose(ImageSize image, double scale, const AugmentOptions& options, Random& random) {
  const double mirror = random.chance(options.flip) ? -1 : 1;
  const double angle =
      random.uniform(options.degrees.low, options.degrees.high) * std::numbers::pi / 180;
  const double cosine = scale * std::cos(angle);
  const double sine = scale * std::sin(angle);
  Affine pose{{mirror * cosine, -sine, 0}, {mirror * sine, cosine, 0}};
  const Point centre{real(image.width) / 2, real(image.height) / 2};
  const Point moved = pose(centre);
  pose.x[2] = scale * centre.x - moved.x;
  pose.y[2] = scale * centre.y - moved.y;
  return pose;
}

Polygon mapped(Polygon polygon, const Affine& map) {
  for (Point& point : polygon) point = map(point);
  return polygon;
}

bool touch(const Box& a, const Box& b) {
  return a.right() >= b.left && a.left <= b.right() && a.bottom() >= b.top && a.top <= b.bottom();
}

/// The places along one axis where a cut misses every word.
class Gaps {
 public:
  Gaps(const std::vector<Box>& words, double Box::* start, double Box::* length, Index extent) {
    const auto inside = [&](double at) { return std::clamp<Index>(std::llrint(at), 0, extent); };
    std::vector<Range> taken{{extent, extent + 1}};
    for (const Box& word : words) {
      const Range shadow{inside(word.*start), inside(word.*start + word.*length)};
      if (shadow.size() > 0) taken.push_back(shadow);
    }
    std::ranges::sort(taken, {}, &Range::begin);
    Index free_from = 0;
    for (const Range& shadow : taken) {
      if (shadow.begin > free_from) runs_.push_back({free_from, shadow.begin});
      free_from = std::max(free_from, shadow.end);
    }
  }

  bool empty() const { return runs_.empty(); }

  Range draw_part(Random& random) const {
    const Index one = draw_cut(random);
    const Index other = draw_cut(random);
    return {std::min(one, other), std::max(one, other)};
  }

 private:
  /// As in all published code, the last of three or more gaps is never cut.
  Index draw_cut(Random& random) const {
    if (runs_.size() > 2) {
      const Range run = runs_[random.below(std::ssize(runs_) - 1)];
      return run.begin + random.below(run.size());
    }
    const Range first = runs_.front();
    const Index place = random.below(first.size() + (runs_.size() > 1 ? runs_[1].size() : 0));
    return place < first.size() ? first.begin + place : runs_[1].begin + place - first.size();
  }

  std::vector<Range> runs_;
};

Box crop_between_words(ImageSize page, const std::vector<Box>& words, const AugmentOptions& options,
                       Random& random) {
  const Box whole{0, 0, real(page.width), real(page.height)};
  const Gaps across(words, &Box::left, &Box::width, page.width);
  const Gaps down(words, &Box::top, &Box::height, page.height);
  if (across.empty() || down.empty()) return whole;
  for (Index attempt = 0; attempt < options.tries; ++attempt) {
    const Range columns = across.draw_part(random);
    const Range rows = down.draw_part(random);
    const Box part{real(columns.begin), real(rows.begin), real(columns.size()), real(rows.size())};
    if (!part.empty() && part.width >= options.least_side * whole.width &&
        part.height >= options.least_side * whole.height &&
        std::ranges::any_of(words, [&](const Box& word) { return touch(word, part); })) {
      return part;
    }
  }
  return whole;
}

/// Where a window starts that holds `point`, and stays on the page as far as it can.
double draw_start(double point, Index window, Index page, Random& random) {
  const double start = std::floor(point - random.uniform() * real(window));
  return std::clamp(start, 0.0, real(std::max<Index>(page - window, 0)));
}

Box crop_window(ImageSize page, const std::vector<Box>& words, const AugmentOptions& options,
                Random& random) {
  Box aim{0, 0, real(page.width), real(page.height)};
  if (!words.empty() && random.chance(options.on_text))
    aim = words[random.below(std::ssize(words))];
  const Point point{random.uniform(aim.left, aim.right()), random.uniform(aim.top, aim.bottom())};
  return {draw_start(point.x, options.size.width, page.width, random),
          draw_start(point.y, options.size.height, page.height, random), real(options.size.width),
          real(options.size.height)};
}

/// `length`, truncated but for rounding errors, and at least a pixel.
Index whole_pixels(double length, Index most) {
  return std::clamp<Index>(static_cast<Index>(length + 1e-6), 1, most);
}

}  // namespace

Framing draw_framing(ImageSize image, std::vector<Region> regions, const AugmentOptions& options,
                     Random& random) {
  const double scale = random.uniform(options.scale.low, options.scale.high);
  const auto scaled = [&](Index side) {
    return std::max<Index>(1, std::llrint(real(side) * scale));
  };
  const ImageSize page{scaled(image.height), scaled(image.width)};
  Affine map = draw_pose(image, scale, options, random);

  std::vector<Box> words;
  for (const auto& [polygon, dont_care] : regions) {
    if (!dont_care) words.push_back(bounds(mapped(polygon, map)));
  }
  const Box part = options.crop == Crop::window ? crop_window(page, words, options, random)
                                                : crop_between_words(page, words, options, random);
  const auto [height, width] = options.size;
  const double zoom = std::min(real(width) / part.width, real(height) / part.height);
  map.x[2] -= part.left;
  map.y[2] -= part.top;
  for (auto* row : {&map.x, &map.y}) {
    for (double& factor : *row) factor *= zoom;
  }

  const ImageSize drawn{whole_pixels(part.height * zoom, height),
                        whole_pixels(part.width * zoom, width)};
  for (Region& region : regions) region.polygon = mapped(std::move(region.polygon), map);
  std::erase_if(regions, [&](const Region& region) {
    return !touch(bounds(region.polygon), {0, 0, real(drawn.width), real(drawn.height)});
  });
  return {map, drawn, std::move(regions)};
}

}  // namespace lockstep::tasks::text
