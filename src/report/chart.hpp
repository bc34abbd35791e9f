#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

#include "report/html.hpp"

namespace lockstep::report {

/// On a line, `y` is the mean of values that range from `low` to `high`, and a gap if it is NaN. A
/// bar rises from `low` to `y`, which is `high`.
struct Point {
  double x = 0;
  double y = 0;
  double low = 0;
  double high = 0;
};

/// Enough for a chart's width, and few enough that a noisy loss shows its trend.
inline constexpr Index kMostPoints = 125;

/// At most `most` points, each for a run of rows and at its last step. Values that are not finite
/// count as absent.
std::vector<Point> downsample(std::span<const Index> steps, std::span<const double> values,
                              Index most = kMostPoints);

struct Series {
  /// Empty to keep it out of the legend.
  std::string name;
  std::size_t colour = 0;
  std::vector<Point> points;
};

struct Chart {
  enum class Scale {
    fitted,
    from_zero,
    /// Where the values are positive and far apart; otherwise fitted.
    logarithmic,
  };

  std::string title;
  /// Stands beside the title.
  std::string note;
  std::string x_label = "step";
  /// Whether x is a whole number.
  bool counts = true;
  Scale scale = Scale::fitted;
  /// The distance between bars; 0 for lines.
  double bar_width = 0;
  std::vector<Series> series;
  /// Where an upright line stands, if anywhere.
  std::optional<double> marked_x;
};

/// A figure that fills the width that it is given, with text of a fixed size. Empty if there is no
/// point to draw.
Html draw(const Chart& chart);

}  // namespace lockstep::report
