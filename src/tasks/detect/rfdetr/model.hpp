#pragma once

#include <memory>
#include <vector>

#include "lockstep/nn/windowed_vit.hpp"

namespace lockstep::tasks::detect::rfdetr {

/// The module of the ViT's variables.
inline constexpr const char* kBackboneModule = "backbone";

/// The recipe's `model.decoder.*`.
struct DecoderSizes {
  Index layers = 0;
  Index width = 0;
  Index hidden = 0;
  Index heads = 0;
  Index sampling_heads = 0;
  Index points = 0;
  Index queries = 0;
  Index groups = 0;
};

struct Model {
  std::shared_ptr<const nn::Backbone> backbone;
  nn::VitSizes vit;
  nn::Windowing windowing;
  float projector_epsilon = 0;
  DecoderSizes decoder;
  Index classes = 0;

  /// The sides of an input are multiples of this.
  Index unit() const { return vit.patch * windowing.side; }
  /// The cells that can propose a box in an input of that side.
  Index proposing_cells(Index side) const;
};

/// Sets of `queries` predictions, one after another.
struct Predictions {
  /// fp32 [N, sets x queries, classes].
  graph::Value logits;
  /// fp32 [N, sets x queries, 4]: centre x and y, width and height, in fractions of the input.
  graph::Value boxes;
};

/// Training gives a set for each group of the first stage, and then of each decoder layer in turn.
/// Evaluation gives the last layer's set for the first group.
Predictions predict(graph::Graph& graph, graph::Value images, const Model& model);

}  // namespace lockstep::tasks::detect::rfdetr
