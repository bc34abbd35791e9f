#pragma once

#include <optional>
#include <vector>

#include "lockstep/config/recipe.hpp"

#include "tasks/detect/darknet/model.hpp"

namespace lockstep::tasks::darknet {

/// The network of `distill.*`, which a pruned one learns from.
class Teacher {
 public:
  static std::vector<config::Key> keys();
  /// None unless `distill.weight` is above 0. Throws BadInput unless its heads are the `pupil`'s.
  static std::optional<Teacher> of(const config::Recipe& recipe, const Network& pupil);

  /// The loss of the pupil's `levels`, which it made of `images`.
  graph::Value loss(graph::Graph& graph, graph::Value images,
                    const std::vector<detect::YoloLevel>& levels) const;

 private:
  Teacher(Network network, float weight) : network_(std::move(network)), weight_(weight) {}

  Network network_;
  float weight_;
};

}  // namespace lockstep::tasks::darknet
