#pragma once

#include "lockstep/nn/backbone.hpp"

namespace lockstep::nn {

/// A backbone that can be built block by block, for a model that forks it. Built whole, its modules
/// are torchvision's: "conv1" and "bn1" for the stem, and "layer1.0" for the first block.
class StagedBackbone : public Backbone {
 public:
  virtual Index stages() const = 0;
  virtual Index blocks(Index stage) const = 0;

  /// Both add their own depth to that of the scopes.
  virtual Value stem(const Scope& convolution, const Scope& norm, Value images) const = 0;
  virtual Value block(const Scope& scope, Value x, Index stage, Index index) const = 0;
};

}  // namespace lockstep::nn
