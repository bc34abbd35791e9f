#pragma once

#include <optional>
#include <set>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"

namespace lockstep::tasks::detect {

/// Its value, and every list of anchors here, is widths and heights in turn, in input pixels.
inline constexpr const char* kAnchorsKey = "model.anchors";

/// The anchors of a detector whose recipe does not fix them.
struct OpenAnchors {
  /// Those of the published network, which it has while `model.anchors` is not set.
  std::vector<double> published;
  /// The pairs that some level uses.
  std::set<Index> used;
};

/// None if the recipe fixes its anchors, or its model has none.
std::optional<OpenAnchors> open_anchors(const config::Recipe& recipe);

struct FittedAnchors {
  std::vector<double> anchors;
  /// How many boxes they were fitted to.
  Index boxes = 0;
  /// The boxes' mean best IoU with them, and with the published ones.
  double overlap = 0;
  double published_overlap = 0;
};

/// Clusters the sizes that the boxes of `train` have in the recipe's input. None if there are fewer
/// different sizes than anchors.
std::optional<FittedAnchors> fit_anchors(const OpenAnchors& open, const config::Recipe& recipe,
                                         const data::Split& train);

}  // namespace lockstep::tasks::detect
