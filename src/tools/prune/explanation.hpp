#pragma once

#include <string>

#include "tools/prune/trial.hpp"

namespace lockstep::tools {

/// The share of what `ranking` ranks whose scale is near zero, rounded down to a hundredth.
double safe_ratio(const Ranking& ranking);

std::string describe_ranking(const Ranking& ranking, PruneMethod method);

/// Accuracy, parameters, FLOPs and latency, side by side.
std::string comparison(const Standing& before, const Standing& after);

/// Why `trial` lost accuracy, and what to do about it.
std::string cause_of_loss(const config::Recipe& recipe, const Ranking& ranking, PruneMethod method,
                          const Trial& trial);

}  // namespace lockstep::tools
