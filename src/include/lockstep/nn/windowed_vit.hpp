#pragma once

#include <memory>
#include <vector>

#include "lockstep/nn/backbone.hpp"

namespace lockstep::nn {

struct Windowing {
  /// The windows along each side. Each has its own copy of the class token.
  Index side = 1;
  /// The blocks, counted from 1, whose results become feature maps. The block after each of them
  /// attends to the whole image, and all others within their windows.
  std::vector<Index> maps;
};

/// RF-DETR's form of the ViT that the recipe names, which must have no registers. It has the
/// ViT's variables, and takes images whose grid of patches divides into the windows.
std::unique_ptr<Backbone> make_windowed_vit(const config::Recipe& recipe, Windowing windowing);

/// The sizes that the recipe's ViT has, stated or not.
struct VitSizes {
  Index width = 0;
  Index depth = 0;
  Index heads = 0;
  Index patch = 0;
  /// Of the stored positions.
  Index grid_height = 0;
  Index grid_width = 0;
};

VitSizes vit_sizes(const config::Recipe& recipe);

}  // namespace lockstep::nn
