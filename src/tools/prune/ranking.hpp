#pragma once

#include <vector>

#include "lockstep/tools/prune.hpp"

#include "tools/prune/channels.hpp"

namespace lockstep::tools {

/// A network and its tensors, in PyTorch's order.
struct Detector {
  darknet::Network network;
  NamedTensors tensors;
};

/// The channels and blocks to remove.
struct Cut {
  /// Whether each channel group is removed.
  std::vector<bool> groups;
  std::vector<ResidualBlock> blocks;
  /// The layers that would have fallen below their least width.
  Index layers_held = 0;

  Index size() const;
};

const std::string& name_of(PruneMethod method);

/// The sparsity mode that prepares a model for `method`.
Index sparsity_mode_for(PruneMethod method);

/// The groups or blocks that a method may remove, weakest first.
class Ranking {
 public:
  /// `model` must outlive it.
  Ranking(const Detector& model, PruneMethod method);

  const ChannelGroups& groups() const { return groups_; }
  /// The magnitude of the scale that each group or block is ranked by, ascending.
  std::vector<float> scales() const;
  Index size() const { return std::ssize(ranked_); }
  /// The share of the groups or blocks whose scale is near zero, rounded down to a hundredth.
  double safe_ratio() const;
  /// Whether sparsity `mode` penalises every layer that the method's own mode does.
  bool prepared_by(Index mode) const;

  /// The weakest `ratio` of the groups or blocks, less what keeps each layer at `layer_keep` of its
  /// width, at one channel or more, and at a `multiple`.
  Cut cut(double ratio, double layer_keep, Index multiple) const;

 private:
  struct Ranked {
    float scale;
    /// The index of a group, or of a block.
    Index number;
  };

  void rank_groups();
  void rank_blocks();
  /// Takes channels of `layer` out of `cut` until its width is allowed. Returns whether it took
  /// any.
  bool widen(Cut& cut, Index layer, double layer_keep, Index multiple) const;

  const Detector* model_;
  PruneMethod method_;
  ChannelGroups groups_;
  std::vector<ResidualBlock> blocks_;
  std::vector<Ranked> ranked_;
  /// By group, its place in `ranked_`.
  std::vector<Index> places_;
};

}  // namespace lockstep::tools
