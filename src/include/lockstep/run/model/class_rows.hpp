#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {

using ClassNames = std::vector<std::string>;

/// "0", "1" and so on, which stand in for names.
ClassNames numbered_classes(Index count);

/// The classes in `wanted` that are not `known`. A name that occurs twice is two classes.
ClassNames new_classes(const ClassNames& known, const ClassNames& wanted);

/// "'cat', 'dog' and 3 more".
std::string some_classes(const ClassNames& names);

/// Where a recipe's model keeps each class, so that weights can be given other classes by name.
class ClassRows {
 public:
  /// `recipe` must outlive it.
  explicit ClassRows(const config::Recipe& recipe);

  const tasks::ClassLayout& layout() const { return layout_; }
  /// The name of a tensor with rows for each class; empty if the model has none.
  const std::string& classifier() const { return classifier_; }

  /// The classes of a weights file's tensors; 0 if they have no head.
  Index count_in(NamedTensors weights) const;

  /// Rearranges tensors from the classes `known` to `wanted`: the model's, and the optimiser's
  /// state for them. A new class takes its rows from `fresh`, the state of a model for `wanted`.
  void arrange(NamedTensors& tensors, const ClassNames& known, const ClassNames& wanted,
               const NamedTensors& fresh = {}) const;

 private:
  Index rows_for(Index classes, Index groups) const;

  const config::Recipe* recipe_;
  tasks::ClassLayout layout_;
  std::string classifier_;
  /// By tensor, the rows that each class has in it.
  std::map<std::string, Index> groups_;
};

}  // namespace lockstep::run
