#include "tasks/text/geometry.hpp"

#include <clipper.hpp>
#include <opencv2/imgproc.hpp>

namespace lockstep::tasks::text {
namespace {

namespace clipper = ClipperLib;

/// Clipper has only whole numbers. A power of two keeps whole coordinates exact.
constexpr double kSubpixels = 0x1p20;

clipper::Path to_path(const Polygon& polygon, double scale) {
  clipper::Path path;
  for (const auto& [x, y] : polygon) {
    path.emplace_back(static_cast<clipper::cInt>(x * scale), static_cast<clipper::cInt>(y * scale));
  }
  return path;
}

}  // namespace

std::vector<Region> regions_of(const data::Annotation& annotation) {
  std::vector<Region> regions;
  regions.reserve(annotation.objects.size());
  for (const data::Object& object : annotation.objects) {
    regions.push_back({object.polygon, object.dont_care});
  }
  return regions;
}

std::vector<Polygon> offset(const Polygon& polygon, double distance) {
  clipper::ClipperOffset offsetter;
  offsetter.AddPath(to_path(polygon, 1), clipper::jtRound, clipper::etClosedPolygon);
  clipper::Paths paths;
  offsetter.Execute(paths, distance);
  std::vector<Polygon> pieces;
  for (const clipper::Path& path : paths) {
    Polygon& piece = pieces.emplace_back();
    for (const clipper::IntPoint& point : path) {
      piece.push_back({static_cast<double>(point.X), static_cast<double>(point.Y)});
    }
  }
  return pieces;
}

double shared_area(const Polygon& a, const Polygon& b) {
  clipper::Clipper intersector;
  if (!intersector.AddPath(to_path(a, kSubpixels), clipper::ptSubject, true) ||
      !intersector.AddPath(to_path(b, kSubpixels), clipper::ptClip, true)) {
    return 0;
  }
  clipper::Paths pieces;
  intersector.Execute(clipper::ctIntersection, pieces);
  double shared = 0;
  for (const clipper::Path& piece : pieces) shared += clipper::Area(piece);
  return shared / (kSubpixels * kSubpixels);
}

void fill(std::span<std::uint8_t> map, ImageSize size, const Polygon& polygon, std::uint8_t value) {
  std::vector<std::vector<cv::Point>> outlines(1);
  for (const auto& [x, y] : polygon) {
    outlines[0].emplace_back(static_cast<int>(x), static_cast<int>(y));
  }
  cv::Mat view(static_cast<int>(size.height), static_cast<int>(size.width), CV_8UC1, map.data());
  cv::fillPoly(view, outlines, value);
}

}  // namespace lockstep::tasks::text
