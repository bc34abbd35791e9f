#pragma once

#include <string>
#include <vector>

#include "lockstep/store/history.hpp"

namespace lockstep::store {

/// A batch-norm scale below this leaves its channel all but constant.
inline constexpr double kNearZero = 0.01;

/// The percentiles "p10", "p25", "p50", "p75" and "p90" of the scales' magnitudes, and the share
/// "near_zero". `scales` must not be empty.
Table::Row scale_spread(std::vector<float> scales);

std::string describe_spread(const Table::Row& spread);

}  // namespace lockstep::store
