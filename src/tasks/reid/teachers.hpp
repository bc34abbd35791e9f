#pragma once

#include <memory>
#include <vector>

#include "lockstep/tasks/labelled_images.hpp"

#include "tasks/reid/network.hpp"

namespace lockstep::tasks::reid {

/// The networks of `distill.*`, whose logits the model learns to match: one from a file, a running
/// mean of the model itself, or both. As in fast-reid, they normalise by the batch's statistics.
class Teachers {
 public:
  static std::vector<config::Key> keys();
  static std::vector<config::Dependence> dependences(const config::Conditions& when);

  /// Throws BadInput unless the recipe describes a teacher that fits.
  Teachers(const config::Recipe& recipe, const Problem& problem);

  /// The term of the loss. `pupil` has just made `head` of `images`.
  graph::Value loss(graph::Graph& graph, const Network& pupil, graph::Value images,
                    const Embeddings::Head& head) const;

 private:
  const config::Recipe* recipe_;
  Problem problem_;
  /// Null if no teacher comes from a file.
  std::unique_ptr<config::Recipe> listed_;
};

}  // namespace lockstep::tasks::reid
