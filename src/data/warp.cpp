#include "lockstep/data/warp.hpp"

#include <algorithm>
#include <cstring>

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/data/affine.hpp"

namespace lockstep::data {
namespace {

constexpr Index kChannels = io::Image::kChannels;
constexpr Index kLargestReduction = 8;

bool is_empty(const Rectangle& part) {
  return part.rows.size() <= 0 || part.columns.size() <= 0;
}

Range visible(Range source, Index extent) {
  return {std::clamp<Index>(source.begin, 0, extent), std::clamp<Index>(source.end, 0, extent)};
}

/// Where `part` of `from` falls when `from` is stretched to `to`, to the nearest pixel.
Range stretched(Range part, Range from, Range to) {
  const auto place = [&](Index at) {
    const Index offset = std::clamp(at, from.begin, from.end) - from.begin;
    return to.begin + (2 * offset * to.size() + from.size()) / (2 * from.size());
  };
  return {place(part.begin), place(part.end)};
}

/// The decoded pixels behind the visible part of `source`: at least one.
Range decoded(Range source, Index whole, Index reduced) {
  Range part = stretched(visible(source, whole), {0, whole}, {0, reduced});
  part.begin = std::min(part.begin, reduced - 1);
  part.end = std::max(part.end, part.begin + 1);
  return part;
}

cv::Mat view_of(std::uint8_t* pixels, Index width, const Rectangle& part) {
  return {static_cast<int>(part.rows.size()), static_cast<int>(part.columns.size()), CV_8UC3,
          pixels + (part.rows.begin * width + part.columns.begin) * kChannels,
          static_cast<std::size_t>(width * kChannels)};
}

int flag_of(Filter filter) {
  constexpr std::array kFlags{cv::INTER_NEAREST, cv::INTER_LINEAR, cv::INTER_AREA, cv::INTER_CUBIC,
                              cv::INTER_LANCZOS4};
  return kFlags.at(static_cast<std::size_t>(filter));
}

void paint(const Canvas& canvas, const Rectangle& part, Colour colour) {
  if (is_empty(part)) return;
  const Index stride = canvas.size.width * kChannels;
  std::uint8_t* first = &canvas.pixels[part.rows.begin * stride + part.columns.begin * kChannels];
  for (Index x = 0; x < part.columns.size(); ++x) std::ranges::copy(colour, first + x * kChannels);
  for (Index y = 1; y < part.rows.size(); ++y) {
    std::memcpy(first + y * stride, first, part.columns.size() * kChannels);
  }
}

void check_fit(const Rectangle& target, const Canvas& canvas) {
  const auto [height, width] = canvas.size;
  if (std::ssize(canvas.pixels) != height * width * kChannels) {
    throw Failure("{} bytes are not a canvas of {} x {}", canvas.pixels.size(), width, height);
  }
  if (target.rows.begin < 0 || target.rows.end > height || target.columns.begin < 0 ||
      target.columns.end > width) {
    throw Failure("a rectangle to draw on is outside its canvas");
  }
}

/// The loader's threads already use the cores.
void keep_opencv_on_this_thread() {
  [[maybe_unused]] static const bool done = (cv::setNumThreads(0), true);
}

}  // namespace

std::vector<std::string> filter_names() {
  return {"nearest", "linear", "area", "cubic", "lanczos"};
}

Filter filter_named(const std::string& name) {
  const std::vector<std::string> names = filter_names();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw Failure("there is no filter named {}", name);
  return static_cast<Filter>(found - names.begin());
}

void paint_around(const Canvas& canvas, const Rectangle& outer, const Rectangle& inner,
                  Colour colour) {
  paint(canvas, {{outer.rows.begin, inner.rows.begin}, outer.columns}, colour);
  paint(canvas, {inner.rows, {outer.columns.begin, inner.columns.begin}}, colour);
  paint(canvas, {inner.rows, {inner.columns.end, outer.columns.end}}, colour);
  paint(canvas, {{inner.rows.end, outer.rows.end}, outer.columns}, colour);
}

Index useful_reduction(const Warp& how) {
  const auto is_enough = [&](Index reduction) {
    return how.source.rows.size() >= reduction * how.target.rows.size() &&
           how.source.columns.size() >= reduction * how.target.columns.size();
  };
  Index reduction = kLargestReduction;
  while (reduction > 1 && !is_enough(reduction)) reduction /= 2;
  return reduction;
}

Rectangle covered_by(ImageSize image, const Warp& how) {
  if (is_empty(how.source)) throw Failure("a rectangle to draw from is empty");
  const Range across = how.target.columns;
  const Range columns = stretched({0, image.width}, how.source.columns, across);
  const Index mirror = across.begin + across.end;
  return {stretched({0, image.height}, how.source.rows, how.target.rows),
          how.flip ? Range{mirror - columns.end, mirror - columns.begin} : columns};
}

Rectangle warp(const io::Image& image, const Warp& how, const Canvas& canvas) {
  return warp(image, {image.height, image.width}, how, canvas);
}

Rectangle warp(const io::Image& image, ImageSize whole, const Warp& how, const Canvas& canvas) {
  check_fit(how.target, canvas);
  if (is_empty(how.target)) return how.target;
  const Rectangle covered = covered_by(whole, how);
  if (how.fill) paint_around(canvas, how.target, covered, *how.fill);
  if (is_empty(covered)) return covered;

  keep_opencv_on_this_thread();
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): OpenCV has no read-only view.
  const cv::Mat from = view_of(const_cast<std::uint8_t*>(image.pixels.data()), image.width,
                               {decoded(how.source.rows, whole.height, image.height),
                                decoded(how.source.columns, whole.width, image.width)});
  cv::Mat to = view_of(canvas.pixels.data(), canvas.size.width, covered);
  cv::resize(from, to, to.size(), 0, 0, flag_of(how.filter));
  if (how.flip) cv::flip(to, to, 1);
  return covered;
}

void warp(const io::Image& image, ImageSize whole, const Affine& map, ImageSize drawn,
          const Canvas& canvas) {
  const Rectangle part{{0, drawn.height}, {0, drawn.width}};
  check_fit(part, canvas);
  paint_around(canvas, {{0, canvas.size.height}, {0, canvas.size.width}}, part, {});
  const double wider = static_cast<double>(whole.width) / static_cast<double>(image.width);
  const double higher = static_cast<double>(whole.height) / static_cast<double>(image.height);
  // OpenCV counts from the centre of the first pixel.
  const Point first = map({wider / 2, higher / 2});
  const cv::Matx23d matrix(map.x[0] * wider, map.x[1] * higher, first.x - 0.5, map.y[0] * wider,
                           map.y[1] * higher, first.y - 0.5);
  keep_opencv_on_this_thread();
  const cv::Mat from = view_of(const_cast<std::uint8_t*>(image.pixels.data()), image.width,
                               {{0, image.height}, {0, image.width}});
  cv::Mat to = view_of(canvas.pixels.data(), canvas.size.width, part);
  cv::warpAffine(from, to, matrix, to.size());
}

}  // namespace lockstep::data
