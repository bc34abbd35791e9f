#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/nn/norm_layer.hpp"
#include "lockstep/nn/staged_backbone.hpp"

namespace lockstep::tasks::reid {

/// What a network makes of a batch. All features are fp32 [N, width].
struct Embeddings {
  struct Head {
    /// What the classifier takes and evaluation compares.
    graph::Value features;
    /// What losses on pairs take.
    graph::Value metric;
    /// The weight [classes, width].
    graph::Value classifier;
  };

  /// In the order in which evaluation joins their features.
  std::vector<Head> heads;
  /// The features that each get losses on pairs, by name.
  std::vector<graph::Output> compared;
};

/// fast-reid's Baseline and MGN, with the names that its current version gives to variables.
class Network {
 public:
  /// Throws BadInput for settings that contradict each other.
  Network(const config::Recipe& recipe, Index classes);

  Embeddings build(const nn::Scope& model, graph::Value images) const;

  const nn::Backbone& backbone() const { return *backbone_; }
  /// Where the backbone's tensor `name` goes: in MGN, some go to all three branches.
  std::vector<std::string> places_of(const std::string& name) const;
  /// The neck's number in a head's module "bottleneck".
  Index neck_index() const;

 private:
  Embeddings build_mgn(const nn::Scope& model, graph::Value images) const;
  /// MGN's name for a ResNet block, in the trunk or else in `branch`.
  std::string mgn_block(const std::string& branch, Index stage, Index index) const;
  bool in_trunk(Index stage, Index index) const;
  graph::Value pool(const nn::Scope& scope, graph::Value map) const;
  Embeddings::Head head(const nn::Scope& scope, graph::Value pooled) const;
  Embeddings::Head mgn_head(const nn::Scope& model, const std::string& part,
                            graph::Value map) const;

  const config::Recipe* recipe_;
  Index classes_;
  std::string architecture_;
  nn::NormLayer neck_;
  std::shared_ptr<const nn::Backbone> backbone_;
  /// Only for MGN: the backbone as stages, and its form in the branches that cut stripes.
  std::shared_ptr<const nn::StagedBackbone> staged_;
  std::shared_ptr<const nn::StagedBackbone> finer_;
};

}  // namespace lockstep::tasks::reid
