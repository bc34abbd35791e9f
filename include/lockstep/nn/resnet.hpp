#pragma once

#include <string>
#include <vector>

#include "lockstep/nn/layers.hpp"

namespace lockstep::nn {

struct ResNetOptions {
  /// One of resnet_names().
  std::string name;
  /// Of the last stage. Re-identification uses 1, for a feature map twice as fine.
  Index last_stride = 2;
  /// IBN-a (Pan et al., 2018), in all stages but the last.
  bool ibn = false;
  bool squeeze_excite = false;
  /// fast-reid's non-local blocks, which only networks of bottlenecks have.
  bool non_local = false;
  /// The stem pools without padding and keeps a last window that hangs over the edge.
  bool ceil_pool = false;
  /// The stem's channels and each stage's blocks, unless they are the named network's.
  Index width = 0;
  std::vector<Index> blocks;
  /// After the first stage, each block's "conv2" is DCNv2.
  bool deformable = false;
  /// Bottlenecks start as the identity, with a scale of 0 in their last norm (Goyal et al., 2017).
  bool identity_start = false;
};

std::vector<std::string> resnet_names();

/// A ResNet piece by piece, for models that arrange or name the pieces in their own way.
class ResNet {
 public:
  /// Throws BadInput for an unknown name.
  explicit ResNet(ResNetOptions options);

  Index stages() const { return std::ssize(options_.blocks); }
  Index blocks(Index stage) const { return options_.blocks.at(stage); }
  /// How many of the stage's last blocks are followed by a non-local one.
  Index non_local_blocks(Index stage) const;

  Value stem(const Scope& convolution, const Scope& norm, Value images) const;
  Value block(const Scope& scope, Value x, Index stage, Index index) const;

 private:
  ResNetOptions options_;
  bool bottleneck_ = false;
  bool for_small_images_ = false;
  std::vector<Index> non_local_;
};

/// Each stage's feature map. Variables have torchvision's names, and fast-reid's for the rest.
std::vector<Value> resnet_stages(const Scope& scope, Value images, const ResNetOptions& options);
/// The last of them.
Value resnet(const Scope& scope, Value images, const ResNetOptions& options);

}  // namespace lockstep::nn
