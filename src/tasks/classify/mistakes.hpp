#pragma once

#include <array>
#include <span>
#include <vector>

#include "lockstep/tasks/evaluator.hpp"

#include "tasks/classify/classes.hpp"

// Each `analyse` fills in the details' errors, but for the names of files, and their examples.

namespace lockstep::tasks::classify {

/// What an evaluation keeps of an image that has one class.
struct Answer {
  static constexpr Index kKept = 3;

  /// The likeliest classes, padded with -1, and their probabilities.
  std::array<std::int32_t, kKept> labels{-1, -1, -1};
  std::array<float, kKept> scores{};
  /// How far the true class's logit is below the highest.
  float shortfall = 0;
};

Answer answer_of(std::span<const float> logits, std::int32_t truth);

/// The curves are of the answers whose probability reaches the threshold. The model's classes start
/// with the data's `classes`.
void analyse_classes(std::span<const Answer> answers, std::span<const std::int32_t> truths,
                     Index classes, Details& details);

/// `logits` is [images, classes].
void analyse_tags(Evaluator& evaluator, const data::Dataset& dataset, std::span<const float> logits,
                  const std::vector<ClassSet>& truths);

}  // namespace lockstep::tasks::classify
