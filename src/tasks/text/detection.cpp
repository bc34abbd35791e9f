#include "tasks/text/detection.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <opencv2/imgproc.hpp>

namespace lockstep::tasks::text {
namespace {

using Contour = std::vector<cv::Point>;

/// The shortest side of a rectangle round a core, and round the text that grows from it.
constexpr float kLeastCore = 3;
constexpr float kLeastText = 5;
/// How far a simplified contour may stray, as a share of its length.
constexpr double kTolerance = 0.002;

float short_side(const cv::RotatedRect& rectangle) {
  return std::min(rectangle.size.width, rectangle.size.height);
}

template <class Points>
Polygon to_polygon(const Points& points) {
  Polygon polygon;
  for (const auto& point : points) {
    polygon.push_back({static_cast<double>(point.x), static_cast<double>(point.y)});
  }
  return polygon;
}

Polygon corners(const cv::RotatedRect& rectangle) {
  std::array<cv::Point2f, 4> points;
  rectangle.points(points.data());
  std::ranges::rotate(points,
                      std::ranges::min_element(points, {}, [](auto p) { return p.x + p.y; }));
  return to_polygon(points);
}

cv::RotatedRect fit_rectangle(const Polygon& whole_numbers) {
  Contour contour;
  for (const auto& [x, y] : whole_numbers) {
    contour.emplace_back(static_cast<int>(x), static_cast<int>(y));
  }
  return cv::minAreaRect(contour);
}

std::optional<Polygon> core_of(const Contour& contour, bool polygons) {
  if (polygons) {
    Contour simpler;
    cv::approxPolyDP(contour, simpler, kTolerance * cv::arcLength(contour, true), true);
    return simpler.size() < 4 ? std::nullopt : std::optional(to_polygon(simpler));
  }
  const cv::RotatedRect rectangle = cv::minAreaRect(contour);
  return short_side(rectangle) < kLeastCore ? std::nullopt : std::optional(corners(rectangle));
}

Range pixels_between(double low, double high, Index extent) {
  const auto inside = [&](double at) { return std::clamp<Index>(std::llrint(at), 0, extent - 1); };
  return {inside(std::floor(low)), inside(std::ceil(high)) + 1};
}

double mean_in(std::span<const float> map, ImageSize size, Polygon polygon) {
  const data::Box box = bounds(polygon);
  const Range rows = pixels_between(box.top, box.bottom(), size.height);
  const Range columns = pixels_between(box.left, box.right(), size.width);
  for (Point& p : polygon) {
    p = {p.x - static_cast<double>(columns.begin), p.y - static_cast<double>(rows.begin)};
  }
  std::vector<std::uint8_t> inside(rows.size() * columns.size());
  fill(inside, {rows.size(), columns.size()}, polygon, 1);
  double sum = 0;
  Index count = 0;
  for (Index y = 0; y < rows.size(); ++y) {
    for (Index x = 0; x < columns.size(); ++x) {
      if (inside[y * columns.size() + x] == 0) continue;
      sum += map[(rows.begin + y) * size.width + columns.begin + x];
      ++count;
    }
  }
  return count == 0 ? 0 : sum / static_cast<double>(count);
}

std::optional<Polygon> unclip(const Polygon& core, const DetectionOptions& options) {
  const std::vector<Polygon> grown = offset(core, area(core) * options.unclip / perimeter(core));
  if (grown.size() != 1) return std::nullopt;
  const cv::RotatedRect rectangle = fit_rectangle(grown.front());
  if (short_side(rectangle) < kLeastText) return std::nullopt;
  return options.polygons ? grown.front() : corners(rectangle);
}

double rescaled(double at, Index from, Index to) {
  const auto extent = static_cast<double>(to);
  // Adding zero turns -0 into 0.
  return std::clamp(std::nearbyint(at / static_cast<double>(from) * extent), 0.0, extent) + 0.0;
}

std::vector<Contour> trace(std::span<const float> map, ImageSize size,
                           const DetectionOptions& options) {
  cv::Mat text(static_cast<int>(size.height), static_cast<int>(size.width), CV_8UC1);
  std::ranges::transform(map, text.data, [&](float p) { return p > options.threshold ? 1 : 0; });
  if (options.dilate) cv::dilate(text, text, cv::Mat(2, 2, CV_8UC1, cv::Scalar(1)));
  std::vector<Contour> contours;
  cv::findContours(text, contours, cv::RETR_LIST, cv::CHAIN_APPROX_SIMPLE);
  contours.resize(std::min<Index>(std::ssize(contours), options.most_contours));
  return contours;
}

}  // namespace

std::vector<Detection> find_text(std::span<const float> map, ImageSize size, ImageSize source,
                                 const DetectionOptions& options) {
  std::vector<Detection> detections;
  for (const Contour& contour : trace(map, size, options)) {
    const std::optional<Polygon> core = core_of(contour, options.polygons);
    if (!core) continue;
    const double score = mean_in(map, size, *core);
    if (score < options.min_score) continue;
    std::optional<Polygon> text = unclip(*core, options);
    if (!text) continue;
    for (Point& p : *text) {
      p = {rescaled(p.x, size.width, source.width), rescaled(p.y, size.height, source.height)};
    }
    detections.push_back({std::move(*text), score});
  }
  return detections;
}

}  // namespace lockstep::tasks::text
