#include "report/axis.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace lockstep::report {
namespace {

constexpr double kMostIntervals = 5;
/// Takes up the rounding of decimal fractions, in units of an interval.
constexpr double kSlack = 1e-9;
/// Axes end here, so that neither their spans nor their intervals leave the range of a double.
constexpr double kHuge = 1e300;
constexpr double kTiny = 1e-300;

/// The least of 1, 2 and 5 times a power of ten that is no less than `value`.
double round_up(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (value <= factor * power * (1 + kSlack)) return factor * power;
  }
  return 10 * power;
}

/// The greatest 1, 2 or 5 times a power of ten that is at most `value`. The reciprocal of such a
/// number is one too.
double round_down(double value) {
  return 1 / round_up(1 / value);
}

std::vector<double> multiples(double interval, double first, double last) {
  std::vector<double> values;
  for (auto count = std::llround(first); count <= std::llround(last); ++count) {
    values.push_back(static_cast<double>(count) * interval);
  }
  return values;
}

/// The multiples of `interval` that enclose [low, high].
std::vector<double> enclosing(double low, double high, double interval) {
  return multiples(interval, std::floor(low / interval + kSlack),
                   std::ceil(high / interval - kSlack));
}

}  // namespace

double Axis::place(double value) const {
  value = std::clamp(value, low, high);
  if (!logarithmic) return (value - low) / (high - low);
  return (std::log(value) - std::log(low)) / (std::log(high) - std::log(low));
}

Axis linear_axis(double low, double high) {
  low = std::clamp(low, -kHuge, kHuge);
  high = std::clamp(high, -kHuge, kHuge);
  const double size = std::max(std::abs(low), std::abs(high));
  if (size < kTiny) return linear_axis(0, 1);
  // The labels of a narrower range would all read alike.
  const double margin = high - low < size * 1e-3 ? size / 10 : 0;
  low -= margin;
  high += margin;
  const std::vector<double> ticks = enclosing(low, high, round_up((high - low) / kMostIntervals));
  return {ticks.front(), ticks.back(), false, ticks};
}

Axis logarithmic_axis(double low, double high) {
  low = round_down(std::clamp(low, kTiny, kHuge));
  high = round_up(std::clamp(high, 1.5 * low, 2 * kHuge));
  std::vector<double> ticks{low};
  if (const double decades = std::log10(high) - std::log10(low); decades < 2.5) {
    while (ticks.back() < 0.9 * high) ticks.push_back(round_up(1.1 * ticks.back()));
  } else {
    const double stride = std::ceil(decades / kMostIntervals - kSlack);
    ticks = multiples(stride, std::ceil(std::log10(low) / stride - kSlack),
                      std::floor(std::log10(high) / stride + kSlack));
    for (double& tick : ticks) tick = std::pow(10, tick);
  }
  return {low, high, true, ticks};
}

Axis counting_axis(double low, double high) {
  high = std::max(high, low + 1);
  const double interval = std::max(1.0, round_up((high - low) / kMostIntervals));
  return {low, high, false,
          multiples(interval, std::ceil(low / interval), std::floor(high / interval))};
}

std::string tick_label(double value) {
  const double size = std::abs(value);
  if (size >= 1e6 && size < 1e9) return fmt::format("{:.5g}M", value / 1e6);
  if (size >= 1e4 && size < 1e6) return fmt::format("{:.5g}k", value / 1e3);
  std::string text = fmt::format("{:.5g}", value);
  const std::size_t exponent = text.find('e');
  if (exponent == std::string::npos) return text;
  return fmt::format("{}e{}", text.substr(0, exponent), std::stoi(text.substr(exponent + 1)));
}

}  // namespace lockstep::report
