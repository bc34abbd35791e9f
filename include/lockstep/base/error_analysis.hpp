#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep {

/// What went wrong in an evaluation. A task fills the parts that make sense for it.
struct ErrorAnalysis {
  /// In `confusion`: no object, no prediction, or a class that the data lacks.
  static constexpr std::int32_t kNone = -1;

  /// Over all classes together, of the predictions that score at least each threshold.
  struct Curves {
    std::vector<double> threshold;
    /// NaN where nothing scores that much.
    std::vector<double> precision;
    std::vector<double> recall;
    std::vector<double> f1;
  };

  /// The cells of the matrix that are not 0.
  struct Confusion {
    std::vector<std::int32_t> truth;
    std::vector<std::int32_t> predicted;
    std::vector<Index> count;
  };

  Curves curves;
  /// Where F1 is best on these images; none if nothing is right.
  std::optional<double> best_threshold;
  /// The score from which a prediction counts in what follows; none if every one does.
  std::optional<double> threshold;
  Confusion confusion;
  /// By verdict, such as "missed", a count for each class.
  std::map<std::string, std::vector<Index>> counts;
  /// The numbers of the worst images, the worst first.
  std::vector<Index> worst;
  /// Their names; empty where those may be private.
  std::vector<std::string> worst_files;
};

}  // namespace lockstep
