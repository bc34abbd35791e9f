#include "data/image/filters.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "lockstep/base/numbers.hpp"

namespace lockstep::data {
namespace {

/// Keys' cubic with a = -3/4.
double cubic(double distance) {
  if (distance < 1) return (1.25 * distance - 2.25) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * -0.75;
}

/// With four lobes, but for a factor that all taps of a pixel share: the size of sin(π distance).
double lanczos(double distance) {
  const double sign = static_cast<int>(distance) % 2 == 0 ? 1 : -1;
  return sign * std::sin(distance * (std::numbers::pi / 4)) / (distance * distance);
}

/// The kernel keeps its width whatever the scale, and the edge is repeated.
Taps interpolating(double (*kernel)(double), Index reach, Index from, Index to) {
  Taps taps;
  std::vector<double> exact;
  for (Index out = 0; out < to; ++out) {
    // The nudge keeps it off the pixels' centres, where `lanczos` has a pole.
    const double centre = (real(out) + 0.5) * real(from) / real(to) - 0.5 + 1e-7;
    const auto before = static_cast<Index>(std::floor(centre));
    const auto inside = [&](Index in) { return std::clamp<Index>(in, 0, from - 1); };
    const Index first = inside(before + 1 - reach);
    exact.assign(inside(before + reach) + 1 - first, 0);
    for (Index in = before + 1 - reach; in <= before + reach; ++in) {
      exact[inside(in) - first] += kernel(std::abs(real(in) - centre));
    }
    taps.add(first, exact);
  }
  return taps;
}

/// Places count in units of which an input pixel has `to`, and an output pixel `from`.
Taps averaging(Index from, Index to) {
  Taps taps;
  std::vector<double> exact;
  for (Index begin = 0; begin < from * to; begin += from) {
    exact.clear();
    for (Index in = begin / to; in * to < begin + from; ++in) {
      exact.push_back(real(std::min((in + 1) * to, begin + from) - std::max(in * to, begin)));
    }
    taps.add(begin / to, exact);
  }
  return taps;
}

}  // namespace

Taps filter_taps(Filter filter, Index from, Index to) {
  if (filter == Filter::area) return averaging(from, to);
  return filter == Filter::cubic ? interpolating(cubic, 2, from, to)
                                 : interpolating(lanczos, 4, from, to);
}

}  // namespace lockstep::data
