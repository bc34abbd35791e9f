#pragma once

#include <span>
#include <vector>

#include "lockstep/tasks/evaluator.hpp"

#include "tasks/classify/classes.hpp"

// Each also writes its figures for each class into `details`. A class that no image has is NaN
// there, and counts in no mean.

namespace lockstep::tasks::classify {

inline constexpr const char* kBalancedAccuracy = "balanced_accuracy";

/// `top1`, and the mean of the classes' recalls. `hits` is 1 for each image that is right.
Metrics score_classes(std::span<const float> hits, std::span<const std::int32_t> labels,
                      Index classes, Details& details);

/// `mAP` and `f1`, as scikit-learn's macro averages. `logits` is [images, classes].
Metrics score_tags(std::span<const float> logits, const std::vector<ClassSet>& truths,
                   Index classes, Details& details);

}  // namespace lockstep::tasks::classify
