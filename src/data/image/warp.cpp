#include "lockstep/data/image/warp.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/data/affine.hpp"
#include "lockstep/data/image/draw.hpp"
#include "lockstep/data/loader/costs.hpp"
#include "lockstep/data/loader/sample_store.hpp"

#include "data/image/filters.hpp"

namespace lockstep::data {
namespace {

using io::kChannels;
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

Rectangle decoded(const Rectangle& source, ImageSize whole, ImageSize reduced) {
  return {decoded(source.rows, whole.height, reduced.height),
          decoded(source.columns, whole.width, reduced.width)};
}

Rectangle all_of(ImageSize size) {
  return {{0, size.height}, {0, size.width}};
}

OutputRows rows_of(const Canvas& canvas, const Rectangle& part) {
  const Index stride = canvas.size.width * kChannels;
  return {&canvas.pixels[part.rows.begin * stride + part.columns.begin * kChannels],
          part.rows.size(), part.columns.size() * kChannels, stride};
}

/// OpenCV has no read-only view.
template <class Byte>
cv::Mat view_of(const RowsOf<Byte>& rows) {
  return {static_cast<int>(rows.count), static_cast<int>(rows.length / kChannels), CV_8UC3,
          const_cast<std::uint8_t*>(rows.first), static_cast<std::size_t>(rows.stride)};
}

int flag_of(Filter filter) {
  constexpr std::array kFlags{cv::INTER_NEAREST, cv::INTER_LINEAR, cv::INTER_AREA, cv::INTER_CUBIC,
                              cv::INTER_LANCZOS4};
  return kFlags.at(static_cast<std::size_t>(filter));
}

void paint(const Canvas& canvas, const Rectangle& part, Colour colour) {
  if (is_empty(part)) return;
  const auto [first, count, length, stride] = rows_of(canvas, part);
  for (Index x = 0; x < length; x += kChannels) std::ranges::copy(colour, first + x);
  for (Index y = 1; y < count; ++y) std::memcpy(first + y * stride, first, length);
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

/// Paints what the image will not cover, and returns what it will.
Rectangle frame(ImageSize whole, const Warp& how, const Canvas& canvas) {
  check_fit(how.target, canvas);
  if (is_empty(how.target)) return how.target;
  const Rectangle covered = covered_by(whole, how);
  if (how.fill) paint_around(canvas, how.target, covered, *how.fill);
  return covered;
}

void resize_by_opencv(const Rows& from, const Warp& how, const OutputRows& to) {
  keep_opencv_on_this_thread();
  cv::Mat result = view_of(to);
  cv::resize(view_of(from), result, result.size(), 0, 0, flag_of(how.filter));
  if (how.flip) cv::flip(result, result, 1);
}

void resize_quickly(const Rows& from, const Warp& how, const OutputRows& to) {
  const bool shrinks = from.count >= to.count && from.length >= to.length;
  const bool wide = how.filter == Filter::cubic || how.filter == Filter::lanczos ||
                    (how.filter == Filter::area && shrinks);
  if (!wide) return resize_by_opencv(from, how, to);
  // Filtering across costs more, so it gets the fewer rows.
  const Separable filter{
      .down = filter_taps(how.filter, from.count, to.count),
      .across = filter_taps(how.filter, from.length / kChannels, to.length / kChannels),
      .down_first = to.count < from.count,
      .mirrored = how.flip};
  const auto [rows, columns] = filter.inputs();
  filter.apply({from.first + rows.begin * from.stride + columns.begin * kChannels, rows.size(),
                columns.size() * kChannels, from.stride},
               to);
}

/// `map` in OpenCV's terms, which count from the centre of the first pixel, for the image as it was
/// decoded.
cv::Matx23d matrix_of(const Affine& map, ImageSize whole, ImageSize reduced) {
  const double wider = real(whole.width) / real(reduced.width);
  const double higher = real(whole.height) / real(reduced.height);
  const Point first = map({wider / 2, higher / 2});
  return {map.x[0] * wider, map.x[1] * higher, first.x - 0.5,
          map.y[0] * wider, map.y[1] * higher, first.y - 0.5};
}

/// The pixels of an image of size `reduced` that `matrix` brings to `drawn`: at least one.
Rectangle seen_through(const cv::Matx23d& matrix, ImageSize reduced, ImageSize drawn) {
  cv::Matx23d back;
  cv::invertAffineTransform(matrix, back);
  const auto along = [&](int axis, Index extent) {
    constexpr double kMargin = 2;
    const double across = back(axis, 0) * real(drawn.width);
    const double down = back(axis, 1) * real(drawn.height);
    const double least = back(axis, 2) + std::min(across, 0.0) + std::min(down, 0.0) - kMargin;
    const double most = back(axis, 2) + std::max(across, 0.0) + std::max(down, 0.0) + kMargin;
    const auto inside = [&](double place) {
      return static_cast<Index>(std::clamp(place, 0.0, real(extent - 1)));
    };
    return Range{inside(least), inside(most) + 1};
  };
  return {along(1, reduced.height), along(0, reduced.width)};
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
  const Rectangle covered = frame(whole, how, canvas);
  if (is_empty(covered)) return covered;
  resize_by_opencv(rows_of(image, decoded(how.source, whole, {image.height, image.width})), how,
                   rows_of(canvas, covered));
  return covered;
}

void warp(const io::ImagePart& image, ImageSize whole, const Affine& map, ImageSize drawn,
          const Canvas& canvas) {
  check_fit(all_of(drawn), canvas);
  paint_around(canvas, all_of(canvas.size), all_of(drawn), {});
  cv::Matx23d matrix = matrix_of(map, whole, {image.height, image.width});
  const Rectangle seen = seen_through(matrix, {image.height, image.width}, drawn);
  for (const int axis : {0, 1}) {
    matrix(axis, 2) +=
        matrix(axis, 0) * real(seen.columns.begin) + matrix(axis, 1) * real(seen.rows.begin);
  }
  keep_opencv_on_this_thread();
  cv::Mat to = view_of(rows_of(canvas, all_of(drawn)));
  cv::warpAffine(view_of(rows_of(image, seen)), to, matrix, to.size());
}

Rectangle draw(const Split& split, Index sample, ImageSize whole, const Warp& how,
               const Canvas& canvas) {
  const Timed timed("resize");
  const Rectangle covered = frame(whole, how, canvas);
  if (is_empty(covered)) return covered;
  const io::ImagePart image =
      split.store().image(sample, useful_reduction(how), [&](Index height, Index width) {
        const Rectangle part = decoded(how.source, whole, {height, width});
        return io::Wanted{part.rows, part.columns};
      });
  resize_quickly(rows_of(image, decoded(how.source, whole, {image.height, image.width})), how,
                 rows_of(canvas, covered));
  return covered;
}

void draw(const Split& split, Index sample, ImageSize whole, const Affine& map, ImageSize drawn,
          const Canvas& canvas) {
  const Timed timed("warp");
  const double zoom = std::hypot(map.x[0], map.y[0]);
  const ImageSize zoomed{std::llrint(zoom * real(whole.height)),
                         std::llrint(zoom * real(whole.width))};
  const io::ImagePart image = split.store().image(
      sample, useful_reduction({all_of(whole), all_of(zoomed)}), [&](Index height, Index width) {
        const Rectangle part =
            seen_through(matrix_of(map, whole, {height, width}), {height, width}, drawn);
        return io::Wanted{part.rows, part.columns};
      });
  warp(image, whole, map, drawn, canvas);
}

}  // namespace lockstep::data
