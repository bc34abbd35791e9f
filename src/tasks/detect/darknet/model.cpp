#include "tasks/detect/darknet/model.hpp"

#include <array>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

namespace lockstep::tasks::darknet {
namespace {

using graph::Init;
using graph::Role;
using graph::Value;

constexpr double kHeadDeviation = 0.01;
/// The logit of 1 in 400, about the share of slots that hold an object.
constexpr float kObjectPrior = -6;

/// Starts a head at its anchors, with few objects and every class as likely as another.
Init head_prior(const Head& head) {
  // Its squared errors have almost no slope at a small probability, so it starts as in Darknet.
  if (head.new_coords) return Init::constant(0);
  Init init{.pattern = {0, 0, 0, 0, kObjectPrior}};
  init.pattern.insert(init.pattern.end(), head.classes,
                      -std::log(static_cast<float>(head.classes)));
  return init;
}

graph::Activation graph_activation(Activation activation) {
  using Op = graph::Activation;
  // In the order of darknet::Activation.
  constexpr std::array kOps{Op::linear, Op::leaky, Op::mish, Op::relu, Op::swish, Op::sigmoid};
  return kOps.at(static_cast<std::size_t>(activation));
}

class Builder {
 public:
  Builder(const nn::Scope& scope, Value images, const Network& network, const BuildOptions& options)
      : scope_(scope),
        graph_(&scope.graph()),
        images_(images),
        network_(&network),
        options_(options) {
    for (Index index = 0; index < network.size(); ++index) outputs_.push_back(build(index));
  }

  Value logits(Index head) const { return outputs_[head]; }

 private:
  /// Whether the layer's sigmoid is left to a head with `new_coords`, which applies it in fp32.
  bool keeps_logits(Index index) const {
    const Head* head = head_after(index);
    return head != nullptr && head->new_coords;
  }

  Value output(Index layer) const {
    if (layer == kImage) return images_;
    return keeps_logits(layer) ? activated(outputs_[layer], network_->layers[layer])
                               : outputs_[layer];
  }

  Value build(Index index) const {
    const Layer& layer = network_->layers[index];
    if (layer.kind == Kind::yolo) return outputs_[index - 1];
    const Value x = output(layer.inputs[0]);
    switch (layer.kind) {
      case Kind::convolutional: {
        const Value y = shifted(convolved(x, index), index);
        return keeps_logits(index) ? y : activated(y, layer);
      }
      case Kind::maxpool:
        return darknet_max_pool(*graph_, x, layer.size, layer.stride, layer.padding);
      case Kind::route:
        return route(layer);
      case Kind::shortcut:
        return activated(add(*graph_, x, output(layer.inputs[1])), layer);
      case Kind::upsample:
        return upsample(*graph_, x, layer.stride);
      case Kind::dropout:
        if (options_.fixed || layer.probability == 0) return x;
        return dropout(*graph_, x, static_cast<float>(layer.probability), options_.seed,
                       fmt::format("dropout {}", index));
      case Kind::yolo:
        break;
    }
    return x;
  }

  /// Null unless a head reads this layer.
  const Head* head_after(Index index) const {
    const bool read =
        index + 1 < network_->size() && network_->layers[index + 1].kind == Kind::yolo;
    return read ? &network_->layers[index + 1].head : nullptr;
  }

  Value convolved(Value x, Index index) const {
    const Layer& layer = network_->layers[index];
    const Index inputs = scope_.channels(x) / layer.groups;
    const auto fan_in = static_cast<double>(inputs * layer.size * layer.size);
    const Value weight = scope_.variable(
        names_of(index).weight, {layer.filters, layer.size, layer.size, inputs}, Role::weight,
        head_after(index) != nullptr ? Init::normal(kHeadDeviation)
                                     : Init::uniform(std::sqrt(2 / fan_in)));
    return convolution(*graph_, x, weight,
                       {.stride = layer.stride, .padding = layer.padding, .groups = layer.groups});
  }

  Value shifted(Value x, Index index) const {
    const Names names = names_of(index);
    const Shape shape{scope_.channels(x)};
    const Head* head = head_after(index);
    const Init shift = head != nullptr ? head_prior(*head) : Init::constant(0);
    if (!network_->layers[index].batch_normalize) {
      return add_bias(*graph_, x, scope_.variable(names.bias, shape, Role::bias, shift));
    }
    return graph::batch_norm(
        *graph_, x,
        {scope_.variable(names.scale, shape, Role::norm_scale, Init::constant(1)),
         scope_.variable(names.shift, shape, Role::norm_shift, shift),
         scope_.variable(names.mean, shape, Role::buffer, Init::constant(0)),
         scope_.variable(names.variance, shape, Role::buffer, Init::constant(1))},
        {.frozen = options_.fixed});
  }

  Value activated(Value x, const Layer& layer) const {
    if (layer.activation == Activation::linear) return x;
    return graph::activate(*graph_, x, graph_activation(layer.activation));
  }

  Value route(const Layer& layer) const {
    std::vector<Value> parts;
    for (const Index input : layer.inputs) {
      const Value whole = output(input);
      const Range group = even_part(scope_.channels(whole), layer.groups, layer.group_id);
      parts.push_back(layer.groups == 1 ? whole : slice_channels(*graph_, whole, group));
    }
    return parts.size() == 1 ? parts[0] : concatenate(*graph_, parts);
  }

  nn::Scope scope_;
  graph::Graph* graph_;
  Value images_;
  const Network* network_;
  BuildOptions options_;
  std::vector<Value> outputs_;
};

}  // namespace

float activate(float x, Activation activation) {
  return graph::activate(x, graph_activation(activation));
}

std::vector<detect::Anchor> anchors_of(const Head& head, const graph::Graph& graph, Value images) {
  const Shape input = graph.type(images).shape;
  std::vector<detect::Anchor> anchors;
  for (std::size_t i = 0; i < head.anchors.size(); i += 2) {
    anchors.push_back({static_cast<float>(head.anchors[i] / static_cast<double>(input[2])),
                       static_cast<float>(head.anchors[i + 1] / static_cast<double>(input[1]))});
  }
  return anchors;
}

std::vector<detect::YoloLevel> build_heads(const nn::Scope& scope, Value images,
                                           const Network& network, const BuildOptions& options) {
  const Shape input = scope.graph().type(images).shape;
  // The ops would refuse a misfit too, but not in the user's terms.
  shapes(network, input[1], input[2]);
  const Builder built(scope, images, network, options);
  std::vector<detect::YoloLevel> levels;
  for (const Index index : network.heads()) {
    const Head& head = network.layers[index].head;
    if (std::ssize(head.mask) > detect::kMostLevelAnchors) {
      throw BadInput("{} has {} anchors in its mask; the most is {}.", where(network, index),
                     head.mask.size(), detect::kMostLevelAnchors);
    }
    const std::vector<detect::Anchor> all = anchors_of(head, scope.graph(), images);
    detect::YoloLevel& level =
        levels.emplace_back(detect::YoloLevel{.logits = built.logits(index),
                                              .scale_xy = static_cast<float>(head.scale_x_y),
                                              .new_coords = head.new_coords});
    for (const Index anchor : head.mask) level.anchors.push_back(all[anchor]);
  }
  return levels;
}

}  // namespace lockstep::tasks::darknet
