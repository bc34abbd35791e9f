#include "nn/backbones/positions.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "lockstep/nn/position_table.hpp"

namespace lockstep::nn {
namespace {

/// Keys's cubic, whose slope at 1 is `a`.
double cubic_weight(double x, double a) {
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// By source, the weights that make cell `index` of `to` along one axis.
std::map<Index, double> axis_weights(Index from, Index to, Index index, const std::string& filter) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double centre = (static_cast<double>(index) + 0.5) * step - 0.5;
  const bool antialiased = filter == "antialiased";
  const double spread = antialiased ? std::max(step, 1.0) : 1;
  std::map<Index, double> weights;
  double total = 0;
  for (Index i = std::lround(centre - 2 * spread); i <= std::lround(centre + 2 * spread); ++i) {
    // The antialiased filter stops at the edges, where the others repeat the last cell.
    if (antialiased && (i < 0 || i >= from)) continue;
    const double distance = std::abs(static_cast<double>(i) - centre) / spread;
    const double weight = filter == "bilinear" ? std::max(0.0, 1 - distance)
                                               : cubic_weight(distance, antialiased ? -0.5 : -0.75);
    if (weight != 0) weights[std::clamp<Index>(i, 0, from - 1)] += weight;
    total += weight;
  }
  for (auto& [source, weight] : weights) weight /= total;
  return weights;
}

}  // namespace

graph::RowMix resize_positions(PatchGrid from, PatchGrid to, const std::string& filter,
                               Index leading) {
  graph::RowMix mix;
  for (std::int32_t row = 0; row < leading; ++row) mix.rows.push_back({{row, 1}});
  for (Index cell = 0; cell < to.cells(); ++cell) {
    auto& terms = mix.rows.emplace_back();
    const auto across = axis_weights(from.width, to.width, cell % to.width, filter);
    for (const auto& [y, down] : axis_weights(from.height, to.height, cell / to.width, filter)) {
      for (const auto& [x, weight] : across) {
        terms.push_back({static_cast<std::int32_t>(leading + y * from.width + x),
                         static_cast<float>(down * weight)});
      }
    }
  }
  return mix;
}

Tensor resized_positions(const Tensor& table, const Shape& from, const Shape& to,
                         const std::string& filter) {
  const Index leading = table.shape.at(1) - element_count(from);
  const Index channels = table.shape.at(2);
  const graph::RowMix mix = resize_positions({from[0], from[1]}, {to[0], to[1]}, filter, leading);
  return Tensor::from_floats({1, leading + element_count(to), channels},
                             mix.of(table.to_floats(), channels));
}

}  // namespace lockstep::nn
