#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/config/settings.hpp"

namespace lockstep::config {
class Recipe;
}  // namespace lockstep::config

/// Networks as Darknet's cfg files describe them. Fields are named after the cfg's keys.
namespace lockstep::tasks::darknet {

enum class Kind { convolutional, maxpool, route, shortcut, upsample, dropout, yolo };
enum class Activation { linear, leaky, mish, relu, swish, logistic };

float activate(float x, Activation activation);

/// How a [yolo] section decodes its input, and its loss.
struct Head {
  Index classes = 20;
  /// Widths and heights in input pixels, for all heads; `mask` numbers this head's pairs.
  std::vector<double> anchors;
  std::vector<Index> mask;
  double scale_x_y = 1;
  double ignore_thresh = 0.5;
  double iou_thresh = 1;
  std::string iou_loss = "mse";
  double iou_normalizer = 0.75;
  double obj_normalizer = 1;
  std::optional<double> max_delta;
  double label_smooth_eps = 0;
  bool new_coords = false;
  bool objectness_smooth = false;

  Index channels() const { return std::ssize(mask) * (5 + classes); }
  friend bool operator==(const Head&, const Head&) = default;
};

/// Among a layer's inputs: the network's input, of three channels.
inline constexpr Index kImage = -1;

struct Layer {
  Kind kind = Kind::convolutional;
  /// Absolute. A route's `layers`; for a shortcut, the previous layer and `from`; else the previous
  /// layer.
  std::vector<Index> inputs;
  Index filters = 0;
  Index size = 1;
  Index stride = 1;
  /// On each side of a convolution; of a maxpool, the total.
  Index padding = 0;
  /// The groups of a convolution, or of a route, which takes part `group_id` of each input.
  Index groups = 1;
  Index group_id = 0;
  bool batch_normalize = false;
  Activation activation = Activation::linear;
  double probability = 0;
  Head head;

  friend bool operator==(const Layer&, const Layer&) = default;
};

struct Network {
  std::vector<Layer> layers;
  /// For messages: "FILE:LINE" of each layer, or empty.
  std::vector<std::string> origins;

  Index size() const { return std::ssize(layers); }
  /// The [yolo] layers.
  std::vector<Index> heads() const;
};

/// The channels of each layer's output. Throws BadInput if layers do not fit together.
std::vector<Index> channels(const Network& network);
/// Input pixels to a cell of each layer's output.
std::vector<Index> strides(const Network& network);
/// {height, width, channels} of each layer's output. Throws BadInput if layers do not fit together
/// at this size.
std::vector<Shape> shapes(const Network& network, Index height, Index width);
/// `network` with its heads, and the convolutions before them, made for `classes`.
Network with_classes(Network network, Index classes);

/// The layers whose batch-norm scales sparsity `mode` 0, 1 or 2 penalises, ascending. A depthwise
/// convolution is among them, and speaks for the channels of the convolution that feeds it.
std::vector<Index> penalised_layers(const Network& network, Index mode);

/// The networks that `model.backbone` can name.
std::vector<std::string> built_in_names();
/// For 80 classes.
Network built_in(const std::string& name);

/// A whole cfg, whose [net] section says of the recipe what Darknet can follow.
std::string cfg_text(const Network& network, const config::Recipe& recipe);

/// The `model.backbone` of a recipe that lists its layers.
inline constexpr std::string_view kListedBackbone = "darknet";

/// Whether the recipe's model is one of these networks.
bool describes_network(const config::Recipe& recipe);
/// The recipe's `model.layers` or built-in network, for `classes`.
Network network_of(const config::Recipe& recipe, Index classes);
/// Overrides that make `network` a recipe's model.
config::Settings settings_of(const Network& network);

/// The variables of a convolutional layer. With batch norm it has all but `bias`; without, only
/// `weight` and `bias`.
struct Names {
  std::string weight;
  std::string bias;
  std::string scale;
  std::string shift;
  std::string mean;
  std::string variance;
};

/// "module_list.7.Conv2d.weight", "module_list.7.BatchNorm2d.running_mean" and so on.
Names names_of(Index layer);

/// A .weights file of the model's fp32 tensors, in PyTorch's order.
std::string weights_bytes(const Network& network, const NamedTensors& tensors, Index images_seen);

/// What the numbers after a .weights file's header hold.
struct Weights {
  NamedTensors tensors;
  /// The layers before this are there; fewer than the network's in a backbone's file.
  Index layers = 0;
  /// The class count that its heads were made for.
  Index classes = 0;
};

/// Finds the class count, or the layer at which the file ends, from the length of `numbers`. Throws
/// BadInput if none fits.
Weights split_weights(const Network& network, std::span<const float> numbers);

}  // namespace lockstep::tasks::darknet
