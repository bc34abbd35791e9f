#include "lockstep/tasks/pictures/sheet.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <opencv2/imgproc.hpp>

#include "lockstep/base/numbers.hpp"
#include "lockstep/io/lettering.hpp"

namespace lockstep::tasks::pictures {
namespace {

// In pixels, at a zoom of 1.
constexpr double kLineHeight = 17;
constexpr double kBaseline = 13;
constexpr double kMargin = 3;
constexpr double kFontSize = 13;
constexpr int kStroke = 2;

cv::Mat view_of(io::Image& image) {
  return {static_cast<int>(image.height), static_cast<int>(image.width), CV_8UC3,
          image.pixels.data()};
}

cv::Scalar scalar(Colour colour) {
  return {real(colour[0]), real(colour[1]), real(colour[2])};
}

int whole(double pixels) {
  return static_cast<int>(std::lround(pixels));
}

cv::Rect rectangle(const data::Rectangle& place) {
  return {static_cast<int>(place.columns.begin), static_cast<int>(place.rows.begin),
          static_cast<int>(place.columns.size()), static_cast<int>(place.rows.size())};
}

Colour ink_on(Colour colour) {
  const double luma = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2];
  return luma > 140 ? Colour{0, 0, 0} : kWhite;
}

}  // namespace

Colour colour_of(Index label) {
  constexpr std::array<Colour, 12> kColours{{{0, 200, 110},
                                             {20, 110, 245},
                                             {255, 200, 0},
                                             {235, 45, 60},
                                             {0, 215, 235},
                                             {200, 50, 220},
                                             {255, 135, 20},
                                             {175, 230, 40},
                                             {115, 70, 230},
                                             {255, 140, 190},
                                             {0, 130, 125},
                                             {160, 95, 40}}};
  return kColours.at(label % std::ssize(kColours));
}

Sheet::Sheet(data::ImageSize size, double zoom)
    : image_{size.height, size.width,
             std::vector<std::uint8_t>(size.height * size.width * io::kChannels)},
      zoom_(zoom) {
  view_of(image_).setTo(scalar(kPaper));
}

Index Sheet::line_height() const {
  return whole(kLineHeight * zoom_);
}

Index Sheet::width_of(const std::string& text) const {
  return io::line_width(text, kFontSize * zoom_) + 2 * whole(kMargin * zoom_);
}

void Sheet::paste(const io::Image& image, const data::Rectangle& place) {
  const bool shrinks = place.rows.size() < image.height;
  data::warp(image,
             {.source = {{0, image.height}, {0, image.width}},
              .target = place,
              .filter = shrinks ? data::Filter::area : data::Filter::linear},
             {image_.pixels, {image_.height, image_.width}});
}

void Sheet::fill(const data::Rectangle& place, Colour colour) {
  cv::Mat view = view_of(image_);
  cv::rectangle(view, rectangle(place), scalar(colour), cv::FILLED);
}

void Sheet::outline(const std::vector<data::Point>& polygon, Colour colour, bool thin) {
  std::vector<cv::Point> points;
  points.reserve(polygon.size());
  for (const auto& [x, y] : polygon) points.emplace_back(whole(x), whole(y));
  cv::Mat view = view_of(image_);
  const bool upright =
      points.size() == 4 && points[0].y == points[1].y && points[1].x == points[2].x;
  cv::polylines(view, points, true, scalar(colour), (thin ? 1 : kStroke) * whole(zoom_),
                upright ? cv::LINE_8 : cv::LINE_AA);
}

void Sheet::write(const std::string& text, Index top, Index left, Index width, Colour colour) {
  const Index margin = whole(kMargin * zoom_);
  // A pixel more, since widths are rounded.
  const io::Lettering line = io::set_line(text, kFontSize * zoom_, width - 2 * margin + 1);
  top += whole(kBaseline * zoom_) - line.baseline;
  left += margin;
  for (Index y = std::max<Index>(0, -top); y < std::min(line.height, image_.height - top); ++y) {
    for (Index x = std::max<Index>(0, -left); x < std::min(line.width, image_.width - left); ++x) {
      const int ink = line.coverage[y * line.width + x];
      std::uint8_t* pixel = &image_.pixels[((top + y) * image_.width + left + x) * io::kChannels];
      std::ranges::transform(
          colour, std::span(pixel, io::kChannels), pixel, [&](int own, int below) {
            return static_cast<std::uint8_t>((own * ink + below * (255 - ink)) / 255);
          });
    }
  }
}

void Sheet::tag(const std::string& text, data::Point corner, Colour colour) {
  const Index width = std::min(width_of(text), image_.width);
  const Index left = std::clamp<Index>(whole(corner.x - zoom_), 0, image_.width - width);
  const Index top = std::max<Index>(whole(corner.y) - line_height(), 0);
  fill({{top, top + line_height()}, {left, left + width}}, colour);
  write(text, top, left, width, ink_on(colour));
}

}  // namespace lockstep::tasks::pictures
