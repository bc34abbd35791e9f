#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/run/job.hpp"

namespace lockstep::tools {

enum class PruneMethod {
  /// Channels outside residual chains.
  normal,
  /// As `normal`, keeping multiples of 32.
  regular,
  /// Residual chains too, each ranked by the convolution that starts it.
  shortcut,
  /// Residual chains too, each keeping whatever any of its layers needs.
  slim,
  /// Whole residual blocks.
  layer,
};

/// In the order of the enumeration.
const std::vector<std::string>& prune_method_names();

struct PruneOptions {
  std::filesystem::path model;
  std::filesystem::path out;
  /// The share of the ranked channels or blocks to remove; none for the largest within `max_drop`.
  std::optional<double> ratio;
  /// None for the one that suits the recipe's `sparsity.mode`.
  std::optional<PruneMethod> method;
  /// The most AP50 that pruning may cost.
  double max_drop = 0.05;
  bool force = false;
  /// Channel counts are rounded up to this.
  Index multiple = 1;
  /// The least share of its channels that a layer keeps.
  double layer_keep = 0.01;
  Index calibration_batches = 20;
};

/// Collective. Writes a run with a smaller Darknet network. Throws BadInput, with the cause, and
/// writes nothing if that would lose too much.
void prune(const run::Job& job, const PruneOptions& options);

}  // namespace lockstep::tools
