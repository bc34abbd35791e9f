#pragma once

#include <string>

#include "tools/prune/trial.hpp"

namespace lockstep::tools {

std::string describe_ranking(const Ranking& ranking, PruneMethod method);

/// Accuracy, parameters, FLOPs and latency, side by side.
std::string comparison(const ModelScore& before, const ModelScore& after);

/// Why `trial` lost accuracy, and what to do about it.
std::string cause_of_loss(const config::Recipe& recipe, const Ranking& ranking, PruneMethod method,
                          const Trial& trial);

}  // namespace lockstep::tools
