// Two views show the same object if their items agree in the part of the image that both show.
// Suppression by overlap cannot tell that: the two halves of a long object hardly overlap, and two
// objects that one tile tells apart may overlap a lot.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include <opencv2/imgproc.hpp>

#include "lockstep/base/numbers.hpp"
#include "lockstep/tasks/tiles.hpp"

namespace lockstep::tasks {
namespace {

using Area = cv::Rect2d;
using Outline = std::vector<data::Point>;

/// The overlap, as IoU, from which two items agree.
constexpr double kAgreement = 0.5;
/// An item this near to a seam, as a share of the tile's side, may go on beyond it.
constexpr double kSeamMargin = 0.02;

double iou(const Area& a, const Area& b) {
  const double common = (a & b).area();
  return common > 0 ? common / (a.area() + b.area() - common) : 0;
}

Area bounds_of(const Outline& outline) {
  if (outline.empty()) return {};
  const auto [left, right] = std::ranges::minmax(outline, {}, &data::Point::x);
  const auto [top, bottom] = std::ranges::minmax(outline, {}, &data::Point::y);
  return {cv::Point2d(left.x, top.y), cv::Point2d(right.x, bottom.y)};
}

/// The part of `outline` where `sign` × (its `axis` − `edge`) is not negative.
Outline beyond(const Outline& outline, double data::Point::* axis, double edge, double sign) {
  Outline kept;
  for (std::size_t i = 0; i < outline.size(); ++i) {
    const data::Point a = outline[i];
    const data::Point b = outline[(i + 1) % outline.size()];
    const bool is_kept = sign * (a.*axis - edge) >= 0;
    if (is_kept) kept.push_back(a);
    if (is_kept == (sign * (b.*axis - edge) >= 0)) continue;
    const double share = (edge - a.*axis) / (b.*axis - a.*axis);
    kept.push_back({a.x + share * (b.x - a.x), a.y + share * (b.y - a.y)});
  }
  return kept;
}

/// An item of one view, in the image's pixels.
struct Sighting {
  PredictedItem item;
  Index view = 0;
  Area bounds;
  /// Whether a seam cuts it, and another view has the better say on what is there.
  bool is_scrap = false;

  Area bounds_within(const Area& window) const {
    if (item.polygon.empty()) return bounds & window;
    Outline part = beyond(item.polygon, &data::Point::x, window.x, 1);
    part = beyond(part, &data::Point::x, window.br().x, -1);
    part = beyond(part, &data::Point::y, window.y, 1);
    return bounds_of(beyond(part, &data::Point::y, window.br().y, -1));
  }
};

Sighting sighting_of(PredictedItem item, Index view, cv::Point2d origin) {
  for (data::Point& point : item.polygon) point = {point.x + origin.x, point.y + origin.y};
  if (!item.polygon.empty()) return {item, view, bounds_of(item.polygon)};
  const auto x = static_cast<float>(origin.x);
  const auto y = static_cast<float>(origin.y);
  auto& box = item.box;
  box = {box[0] + x, box[1] + y, box[2] + x, box[3] + y};
  return {item, view, {cv::Point2d(box[0], box[1]), cv::Point2d(box[2], box[3])}};
}

class ViewMerger {
 public:
  ViewMerger(data::ImageSize image, const Tiling& tiling,
             std::vector<std::vector<PredictedItem>> found)
      : margin_(kSeamMargin * real(tiling.side)) {
    for (const auto& [rows, columns] : views_of(image, tiling)) {
      views_.emplace_back(real(columns.begin), real(rows.begin), real(columns.size()),
                          real(rows.size()));
    }
    const double overlap = tiling.overlap * real(tiling.side);
    for (Index view = 0; view < std::ssize(views_); ++view) {
      const Index first = std::ssize(sightings_);
      for (PredictedItem& item : found.at(view)) {
        Sighting seen = sighting_of(std::move(item), view, views_[view].tl());
        // Some tile has shown all of so small an object, and more sharply.
        if (view == whole() && std::max(seen.bounds.width, seen.bounds.height) <= overlap) continue;
        sightings_.push_back(std::move(seen));
      }
      of_view_.push_back({first, std::ssize(sightings_)});
    }
  }

  std::vector<PredictedItem> merge() {
    for (Index a = 0; a < std::ssize(views_); ++a) {
      for (Index b = 0; b < std::ssize(views_); ++b) {
        if (a != b && !(views_[a] & views_[b]).empty()) compare(a, b);
      }
    }
    std::vector<PredictedItem> items;
    join();
    for (const Pair& pair : pairs_) {
      drop_if_double(pair.first, pair.second);
      drop_if_double(pair.second, pair.first);
    }
    for (const Group& group : groups_) {
      if (!is_kept(group)) continue;
      PredictedItem& item = items.emplace_back(best_of(group));
      for (const Index i : group) item.score = std::max(item.score, sightings_[i].item.score);
    }
    return items;
  }

 private:
  /// The sightings of one object.
  using Group = std::vector<Index>;
  struct Pair {
    double agreement = 0;
    Index first = 0;
    Index second = 0;
  };

  Index whole() const { return std::ssize(views_) - 1; }

  /// How far `area` keeps from each seam of a view. The image's own edges are none.
  std::array<double, 4> gaps_in(Index view, const Area& area) const {
    constexpr double kNoSeam = std::numeric_limits<double>::infinity();
    const Area& tile = views_[view];
    const Area& image = views_.back();
    return {tile.x > 0 ? area.x - tile.x : kNoSeam, tile.y > 0 ? area.y - tile.y : kNoSeam,
            tile.br().x < image.width ? tile.br().x - area.br().x : kNoSeam,
            tile.br().y < image.height ? tile.br().y - area.br().y : kNoSeam};
  }
  double room_in(Index view, const Area& area) const {
    return std::ranges::min(gaps_in(view, area));
  }

  /// Whether `tile` shows all of a sighting, and more beyond a seam that cuts it.
  bool shows_more(Index tile, const Sighting& seen) const {
    const auto own = gaps_in(seen.view, seen.bounds);
    const auto other = gaps_in(tile, seen.bounds);
    bool more = false;
    for (std::size_t side = 0; side < own.size(); ++side) {
      if (other[side] <= margin_ && other[side] < own[side]) return false;
      more = more || (own[side] <= margin_ && other[side] > margin_);
    }
    return more;
  }

  /// Holds the sightings of one view against another view.
  void compare(Index view, Index other_view) {
    const Area shared = views_[view] & views_[other_view];
    for (Index i = of_view_[view].begin; i < of_view_[view].end; ++i) {
      Sighting& seen = sightings_[i];
      if ((seen.bounds & shared).empty()) continue;
      const bool cut = room_in(view, seen.bounds) <= margin_;
      if (other_view != whole() && shows_more(other_view, seen)) seen.is_scrap = true;
      for (Index j = of_view_[other_view].begin; j < of_view_[other_view].end; ++j) {
        const Sighting& other = sightings_[j];
        const double common = (seen.bounds & other.bounds).area();
        if (other.item.label != seen.item.label || common <= 0) continue;
        if (cut && other_view == whole() && common >= kAgreement * seen.bounds.area()) {
          seen.is_scrap = true;
        }
        if (j < i) continue;
        const double agreement = iou(seen.bounds_within(shared), other.bounds_within(shared));
        if (agreement >= kAgreement) pairs_.push_back({agreement, i, j});
      }
    }
  }

  /// Joins the pairs that agree best first, but never two items of one view.
  void join() {
    for (Index i = 0; i < std::ssize(sightings_); ++i) {
      group_of_.push_back(i);
      groups_.push_back({i});
    }
    std::ranges::stable_sort(pairs_, std::greater(), &Pair::agreement);
    const auto view_of = [&](Index i) { return sightings_[i].view; };
    for (const Pair& pair : pairs_) {
      const Index kept = group_of_[pair.first];
      Group& group = groups_[kept];
      Group& other = groups_[group_of_[pair.second]];
      if (std::ranges::find_first_of(group, other, {}, view_of, view_of) != group.end()) continue;
      for (const Index i : std::exchange(other, {})) {
        group_of_[i] = kept;
        group.push_back(i);
      }
    }
  }

  bool is_kept(const Group& group) const {
    return !std::ranges::all_of(group, [&](Index i) { return sightings_[i].is_scrap; });
  }

  /// Of two sightings that agree and were not joined. Where one tile finds two objects and another
  /// only one, the tile that has them farther from its seams is believed.
  void drop_if_double(Index sighting, Index other) {
    const Index judge = sightings_[other].view;
    Group& group = groups_[group_of_[sighting]];
    if (judge == whole() || !is_kept(groups_[group_of_[other]])) return;
    const Area& place = sightings_[sighting].bounds;
    const double room = room_in(judge, place);
    const auto sees_less = [&](Index i) { return room_in(sightings_[i].view, place) < room; };
    if (room > margin_ && std::ranges::all_of(group, sees_less)) group.clear();
  }

  /// From the tile that has the object farthest from its seams. If all cut it, from the whole
  /// image, or else put together from its pieces.
  PredictedItem best_of(Group group) const {
    if (group.size() == 1) return sightings_[group[0]].item;
    std::ranges::sort(group);
    const Sighting& last = sightings_[group.back()];
    if (last.view == whole()) group.pop_back();
    Area extent;
    for (const Index i : group) extent |= sightings_[i].bounds;
    const auto room = [&](Index i) { return room_in(sightings_[i].view, extent); };
    const Index roomiest = std::ranges::max(group, {}, room);
    const bool fits = room(roomiest) > margin_;
    if (last.view == whole() && (!fits || iou(extent, last.bounds) < kAgreement)) return last.item;
    return fits ? sightings_[roomiest].item : put_together(group);
  }

  PredictedItem put_together(const Group& pieces) const {
    PredictedItem item = sightings_[pieces[0]].item;
    if (item.polygon.empty()) {
      for (const Index i : pieces) {
        const auto& box = sightings_[i].item.box;
        item.box = {std::min(item.box[0], box[0]), std::min(item.box[1], box[1]),
                    std::max(item.box[2], box[2]), std::max(item.box[3], box[3])};
      }
      return item;
    }
    std::vector<cv::Point2f> points;
    for (const Index i : pieces) {
      for (const auto& [x, y] : sightings_[i].item.polygon) points.emplace_back(cv::Point2d(x, y));
    }
    std::vector<cv::Point2f> corners(4);
    // Quadrilaterals stay so, as readers of text expect.
    if (points.size() == corners.size() * pieces.size()) {
      cv::minAreaRect(points).points(corners.data());
      const auto diagonal = [](cv::Point2f point) { return point.x + point.y; };
      std::ranges::rotate(corners, std::ranges::min_element(corners, {}, diagonal));
    } else {
      cv::convexHull(points, corners);
    }
    item.polygon.clear();
    for (const cv::Point2f& corner : corners) {
      item.polygon.push_back({std::round(std::clamp<double>(corner.x, 0, views_.back().width)),
                              std::round(std::clamp<double>(corner.y, 0, views_.back().height))});
    }
    return item;
  }

  double margin_;
  std::vector<Area> views_;
  std::vector<Sighting> sightings_;
  /// For each view, its part of `sightings_`.
  std::vector<Range> of_view_;
  std::vector<Pair> pairs_;
  std::vector<Group> groups_;
  /// For each sighting, its place in `groups_`.
  std::vector<Index> group_of_;
};

}  // namespace

std::vector<PredictedItem> merge_views(data::ImageSize image, const Tiling& tiling,
                                       std::vector<std::vector<PredictedItem>> found) {
  if (found.size() == 1) return std::move(found[0]);
  return ViewMerger(image, tiling, std::move(found)).merge();
}

}  // namespace lockstep::tasks
