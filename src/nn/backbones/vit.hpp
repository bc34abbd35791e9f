#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/nn/windowed_vit.hpp"

#include "nn/backbones/branch_layers.hpp"
#include "nn/backbones/positions.hpp"

namespace lockstep::nn {

/// ViT and DINOv2, with timm's module names.
class VisionTransformer : public Backbone {
 public:
  explicit VisionTransformer(const config::Recipe& recipe);

  std::vector<FeatureMap> build(const Scope& scope, Value images) const override;
  /// The class token.
  Value embed(const Scope& scope, Value images) const override;
  std::vector<std::string> classifier_names() const override { return {"head", "classifier"}; }
  std::string variable_name(const std::string& given) const override;
  BackboneWeights map_weights(NamedTensors weights) const override;

 protected:
  struct Attending {
    /// The tokens are this many equal runs, each of which attends to itself.
    Index runs = 1;
    /// Gives the class token alone, which spares most of the block.
    bool class_token_only = false;
  };

  /// Pixels past the last whole patch are left out.
  PatchGrid grid_of(const graph::Graph& graph, Value images) const;
  /// The class token, the registers and the patches, with their positions.
  Value tokens(const Scope& scope, Value images) const;
  Value block(const Scope& scope, Value x, Index index, const Attending& how) const;
  Value final_norm(const Scope& scope, Value x, std::optional<DType> dtype = {}) const;

  const VitSizes& sizes() const { return sizes_; }

 private:
  Index class_positions() const { return registers_ == 0 ? 1 : 0; }
  PatchGrid stored_grid() const { return {sizes_.grid_height, sizes_.grid_width}; }
  Value encode(const Scope& scope, Value images, bool class_token_only) const;

  std::string name_;
  VitSizes sizes_;
  Index hidden_;
  Index stride_;
  Index registers_;
  bool qkv_bias_;
  float epsilon_;
  std::optional<float> score_scale_;
  StochasticDepth drop_;
  std::string filter_;
};

}  // namespace lockstep::nn
