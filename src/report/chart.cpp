#include "report/chart.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "lockstep/base/numbers.hpp"

#include "report/axis.hpp"

namespace lockstep::report {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The ratio of the greatest value to the least from which an axis may be logarithmic.
constexpr double kLeastRatioForLogarithm = 10;
constexpr std::size_t kMostDots = 30;
/// More bars than this touch each other.
constexpr std::size_t kMostSpacedBars = 128;

struct Extent {
  double low = kInfinity;
  double high = -kInfinity;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  bool empty() const { return low > high; }
};

bool is_gap(const Point& point) {
  return std::isnan(point.y);
}

/// Places are percentages from the top left, so that the page's width alone sets the size.
struct Frame {
  Axis x;
  Axis y;

  double across(double value) const { return 100 * x.place(value); }
  double down(double value) const { return 100 * (1 - y.place(value)); }
  std::string at(double x_value, double y_value) const {
    return fmt::format("{:.2f},{:.2f} ", across(x_value), down(y_value));
  }
};

Axis vertical_axis(Chart::Scale scale, const Extent& y) {
  if (scale == Chart::Scale::logarithmic && y.low > 0 &&
      y.high >= kLeastRatioForLogarithm * y.low) {
    return logarithmic_axis(y.low, y.high);
  }
  return linear_axis(scale == Chart::Scale::from_zero ? std::min(0.0, y.low) : y.low, y.high);
}

Axis horizontal_axis(const Chart& chart, const Extent& x) {
  const double half = chart.bar_width / 2;
  if (!chart.counts) return linear_axis(0, x.high + half);
  return counting_axis(half > 0 ? x.low - half : 0, x.high + half);
}

Html grid(const Frame& frame) {
  Html marks;
  for (const double tick : frame.y.ticks) {
    marks += html(R"(<line x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                  R"(<text class="y" x="-7" y="{0:.2f}%" dy=".35em">{1}</text>)",
                  frame.down(tick), tick_label(tick));
  }
  for (const double tick : frame.x.ticks) {
    marks += html(R"(<line x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)"
                  R"(<text x="{0:.2f}%" y="100%" dy="1.4em">{1}</text>)",
                  frame.across(tick), tick_label(tick));
  }
  return marks;
}

Html line(const Frame& frame, const Series& series) {
  std::string mean;
  std::string band;
  const auto end = series.points.end();
  for (auto next = series.points.begin(); next != end;) {
    const auto first = std::find_if_not(next, end, is_gap);
    next = std::find_if(first, end, is_gap);
    const std::span stretch(first, next);
    if (stretch.empty()) break;
    // The first point comes twice, so that one alone shows as a dot.
    mean += 'M' + frame.at(first->x, first->y);
    for (const Point& point : stretch) mean += frame.at(point.x, point.y);
    if (std::ranges::all_of(stretch, [](const Point& at) { return at.low == at.high; })) continue;
    band += 'M';
    for (const Point& point : stretch) band += frame.at(point.x, point.high);
    for (const Point& point : std::views::reverse(stretch)) band += frame.at(point.x, point.low);
  }
  return html(R"(<g class="{}"><path class="band" d="{}"/><path class="line" d="{}"/></g>)",
              colour_class(series.colour), band, mean);
}

Html bars(const Frame& frame, const Series& series, double width) {
  const double half = width * (series.points.size() > kMostSpacedBars ? 0.5 : 0.42);
  std::string path;
  for (const Point& point : series.points) {
    if (is_gap(point)) continue;
    path += fmt::format("M{}H{:.2f}V{:.2f}H{:.2f}Z", frame.at(point.x - half, point.low),
                        frame.across(point.x + half), frame.down(point.y),
                        frame.across(point.x - half));
  }
  return html(R"(<path class="bars {}" d="{}"/>)", colour_class(series.colour), path);
}

Html dots(const Frame& frame, const Series& series) {
  Html marks;
  if (series.points.size() > kMostDots) return marks;
  for (const Point& point : series.points) {
    if (is_gap(point)) continue;
    marks +=
        html(R"(<circle class="{}" cx="{:.2f}%" cy="{:.2f}%" r="3">)"
             "<title>{} {} at {}</title></circle>",
             colour_class(series.colour), frame.across(point.x), frame.down(point.y), series.name,
             figure(point.y),
             point.x == std::round(point.x) ? grouped(std::llround(point.x)) : figure(point.x));
  }
  return marks;
}

Html plot(const Chart& chart, const Frame& frame) {
  Html paths;
  Html marks;
  for (const Series& series : chart.series) {
    paths += chart.bar_width > 0 ? bars(frame, series, chart.bar_width) : line(frame, series);
    if (chart.bar_width == 0) marks += dots(frame, series);
  }
  if (chart.marked_x) {
    marks += html(R"(<line class="marked" x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)",
                  frame.across(*chart.marked_x));
  }
  return html(R"(<svg role="img" aria-label="{} by {}">{})"
              R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">{}</svg>{}</svg>)",
              chart.title, chart.x_label, grid(frame), paths, marks);
}

}  // namespace

std::vector<Point> downsample(std::span<const Index> steps, std::span<const double> values,
                              Index most) {
  const Index rows = std::min(std::ssize(steps), std::ssize(values));
  const Index each = ceil_div(rows, most);
  std::vector<Point> points;
  for (Index first = 0; first < rows; first += each) {
    const Index count = std::min(each, rows - first);
    Extent extent;
    double sum = 0;
    double present = 0;
    for (const double value : values.subspan(first, count)) {
      if (!std::isfinite(value)) continue;
      extent.include(value);
      sum += value;
      ++present;
    }
    points.push_back({real(steps[first + count - 1]),
                      extent.empty() ? NAN : std::clamp(sum / present, extent.low, extent.high),
                      extent.low, extent.high});
  }
  return points;
}

Html draw(const Chart& chart) {
  Extent x;
  Extent y;
  Html legend;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      x.include(point.x);
      if (is_gap(point)) continue;
      y.include(point.low);
      y.include(point.high);
    }
    if (!series.name.empty()) legend += keyed(series.colour, series.name);
  }
  if (y.empty()) return {};
  const Frame frame{horizontal_axis(chart, x), vertical_axis(chart.scale, y)};
  return html(R"(<figure class="card chart"><figcaption><b>{}</b><span>{}</span></figcaption>)"
              R"(<div class="plot">{}</div><div class="axes"><span>{}</span>{}</div>{}</figure>)"
              "\n",
              chart.title, chart.note, plot(chart, frame), frame.y.logarithmic ? "log scale" : "",
              chart.x_label, division("legend", legend));
}

}  // namespace lockstep::report
