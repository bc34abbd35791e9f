#include <algorithm>
#include <set>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

namespace lockstep::tasks::darknet {
namespace {

constexpr Index kMaxChannels = Index{1} << 20;
constexpr Index kMaxSide = Index{1} << 16;

/// `rule(index, what its inputs gave)` for each layer in turn.
template <class T, class Rule>
std::vector<T> propagate(const Network& network, const T& of_image, const Rule& rule) {
  std::vector<T> results;
  for (Index index = 0; index < network.size(); ++index) {
    std::vector<T> given;
    for (const Index input : network.layers[index].inputs) {
      given.push_back(input == kImage ? of_image : results.at(input));
    }
    results.push_back(rule(index, given));
  }
  return results;
}

void check_inputs(const Network& network, Index index) {
  const Layer& layer = network.layers[index];
  for (const Index input : layer.inputs) {
    if (input != kImage && network.layers[input].kind == Kind::yolo) {
      throw BadInput("{} reads the [yolo] layer {}. Go on from an earlier layer, with a [route].",
                     where(network, index), input);
    }
  }
  if (layer.kind == Kind::yolo &&
      (index == 0 || network.layers[index - 1].kind != Kind::convolutional)) {
    throw BadInput("{} must follow a [convolutional] layer.", where(network, index));
  }
  if (layer.head.new_coords && network.layers[index - 1].activation != Activation::logistic) {
    throw BadInput(
        "{} has new_coords=1, and so takes its input as probabilities. Give the [convolutional] "
        "layer before it activation=logistic.",
        where(network, index));
  }
}

Index channels_of(const Network& network, Index index, const std::vector<Index>& given) {
  check_inputs(network, index);
  const Layer& layer = network.layers[index];
  const auto part = [&](Index count) {
    if (count % layer.groups != 0) {
      throw BadInput("{} cannot cut {} channels into {} equal groups.", where(network, index),
                     count, layer.groups);
    }
    return count / layer.groups;
  };
  Index total = 0;
  for (const Index count : given) total += part(count);
  if (total > kMaxChannels) {
    throw BadInput("{} has over {} channels.", where(network, index), kMaxChannels);
  }
  if (layer.kind == Kind::route) return total;
  if (layer.kind == Kind::convolutional) return part(layer.filters) * layer.groups;
  if (layer.kind == Kind::shortcut && given[0] != given[1]) {
    throw BadInput("{} adds {} channels of layer {} to {}. Give the two equal filters.",
                   where(network, index), given[1], layer.inputs[1], given[0]);
  }
  if (layer.kind == Kind::yolo && given[0] != layer.head.channels()) {
    throw BadInput("{} needs filters={} before it, for {} anchors and {} classes, and has {}.",
                   where(network, index), layer.head.channels(), layer.head.mask.size(),
                   layer.head.classes, given[0]);
  }
  return given[0];
}

Index side_after(const Layer& layer, Index side) {
  if (layer.kind == Kind::upsample) return side * layer.stride;
  const Index padded = side + layer.padding * (layer.kind == Kind::convolutional ? 2 : 1);
  return padded < layer.size ? 0 : (padded - layer.size) / layer.stride + 1;
}

/// The layer that made what `index` hands on unchanged.
Index source_of(const Network& network, Index index) {
  while (index != kImage) {
    const Layer& layer = network.layers[index];
    const bool alias = layer.kind == Kind::route && layer.inputs.size() == 1 && layer.groups == 1;
    if (!alias && layer.kind != Kind::dropout) break;
    index = layer.inputs[0];
  }
  return index;
}

/// Whether sparsity modes 0 and 1 spare the convolutions that feed this layer.
bool spares_its_inputs(const Network& network, Index index) {
  const Layer& layer = network.layers[index];
  const bool pyramid = layer.kind == Kind::maxpool && layer.stride == 1 &&
                       index + 1 < network.size() && network.layers[index + 1].kind == Kind::route;
  return pyramid || layer.kind == Kind::upsample || layer.groups > 1;
}

}  // namespace

std::string where(const Network& network, Index layer) {
  return fmt::format("{}layer {}, [{}],",
                     layer < std::ssize(network.origins) ? network.origins[layer] + ": " : "",
                     layer, name_of(network.layers[layer].kind));
}

std::vector<Index> Network::heads() const {
  std::vector<Index> found;
  for (Index index = 0; index < size(); ++index) {
    if (layers[index].kind == Kind::yolo) found.push_back(index);
  }
  return found;
}

std::vector<Index> channels(const Network& network) {
  return propagate(network, Index{3}, [&](Index index, const std::vector<Index>& given) {
    return channels_of(network, index, given);
  });
}

std::vector<Index> strides(const Network& network) {
  return propagate(network, Index{1}, [&](Index index, const std::vector<Index>& given) {
    const Layer& layer = network.layers[index];
    return layer.kind == Kind::upsample ? ceil_div(given[0], layer.stride)
                                        : std::min(given[0] * layer.stride, kMaxSide);
  });
}

std::vector<Shape> shapes(const Network& network, Index height, Index width) {
  const std::vector<Index> counts = channels(network);
  const auto rule = [&](Index index, const std::vector<Shape>& given) {
    const Layer& layer = network.layers[index];
    for (const Shape& other : given) {
      if (other[0] == given[0][0] && other[1] == given[0][1]) continue;
      throw BadInput(
          "{} joins grids of {}x{} and {}x{} when the input is {}x{}. Check its references, and "
          "make the input's height and width multiples of {}.",
          where(network, index), given[0][0], given[0][1], other[0], other[1], height, width,
          std::ranges::max(strides(network)));
    }
    Shape shape{side_after(layer, given[0][0]), side_after(layer, given[0][1]), counts[index]};
    if (std::min(shape[0], shape[1]) < 1 || std::max(shape[0], shape[1]) > kMaxSide) {
      throw BadInput("{} gives a grid of {}x{} when the input is {}x{}. Check sizes and strides.",
                     where(network, index), shape[0], shape[1], height, width);
    }
    return shape;
  };
  return propagate(network, Shape{height, width, 3}, rule);
}

Network with_classes(Network network, Index classes) {
  for (const Index index : network.heads()) {
    check_inputs(network, index);
    Head& head = network.layers[index].head;
    head.classes = classes;
    network.layers[index - 1].filters = head.channels();
  }
  return network;
}

std::vector<Index> penalised_layers(const Network& network, Index mode) {
  std::set<Index> spared;
  std::set<Index> before_shortcut;
  for (Index index = 0; index < network.size(); ++index) {
    const Layer& layer = network.layers[index];
    const bool shortcut = layer.kind == Kind::shortcut;
    if (shortcut) before_shortcut.insert(source_of(network, layer.inputs[0]));
    if ((shortcut && mode == 0) || spares_its_inputs(network, index)) {
      for (const Index input : layer.inputs) spared.insert(source_of(network, input));
    }
  }
  std::vector<Index> penalised;
  for (Index index = 0; index < network.size(); ++index) {
    const bool chosen = mode == 2 ? before_shortcut.contains(index) : !spared.contains(index);
    if (chosen && network.layers[index].batch_normalize) penalised.push_back(index);
  }
  return penalised;
}

}  // namespace lockstep::tasks::darknet
