#include "lockstep/store/scale_spread.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::store {

Table::Row scale_spread(std::vector<float> scales) {
  for (float& scale : scales) scale = std::isnan(scale) ? INFINITY : std::abs(scale);
  std::ranges::sort(scales);
  const auto small = std::ranges::lower_bound(scales, kNearZero) - scales.begin();
  Table::Row spread{{"near_zero", static_cast<double>(small) / static_cast<double>(scales.size())}};
  for (const std::size_t percent : {10, 25, 50, 75, 90}) {
    spread[fmt::format("p{}", percent)] = scales.at(scales.size() * percent / 100);
  }
  return spread;
}

std::string describe_spread(const Table::Row& spread) {
  return fmt::format(
      "|γ| at 10, 25, 50, 75 and 90%: {:.2g} {:.2g} {:.2g} {:.2g} {:.2g}; {:.1f}% are below {}",
      spread.at("p10"), spread.at("p25"), spread.at("p50"), spread.at("p75"), spread.at("p90"),
      100 * spread.at("near_zero"), kNearZero);
}

}  // namespace lockstep::store
