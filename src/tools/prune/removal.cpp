#include "tools/prune/removal.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep::tools {
namespace {

using darknet::Kind;
using darknet::Layer;
using darknet::Names;

std::vector<std::string> all_of(const Names& names) {
  return {names.weight, names.bias, names.scale, names.shift, names.mean, names.variance};
}

/// The `chosen` entries of dimension 0 or 1.
Tensor take(const Tensor& tensor, int dimension, const std::vector<Index>& chosen) {
  Tensor result{tensor.dtype, tensor.shape};
  result.shape[dimension] = std::ssize(chosen);
  const Index outer = dimension == 0 ? 1 : tensor.shape[0];
  const Index entry = std::ssize(tensor.bytes) / outer / tensor.shape[dimension];
  for (Index row = 0; row < outer; ++row) {
    for (const Index index : chosen) {
      const auto first = tensor.bytes.begin() + (row * tensor.shape[dimension] + index) * entry;
      result.bytes.insert(result.bytes.end(), first, first + entry);
    }
  }
  return result;
}

class ChannelRemover {
 public:
  ChannelRemover(const Detector& model, const ChannelGroups& groups, const Cut& cut)
      : model_(&model), groups_(&groups), cut_(&cut) {}

  Detector run() {
    for (Index index = 0; index < model_->network.size(); ++index) {
      const auto block = std::ranges::find_if(cut_->blocks, [&](const ResidualBlock& candidate) {
        return candidate.first <= index && index <= candidate.last;
      });
      if (block == cut_->blocks.end()) {
        keep_layer(index);
      } else {
        drop_layer(index, *block);
      }
    }
    return std::move(result_);
  }

 private:
  /// By old channel: the constant that the old network has there and the new one lacks.
  using Lack = std::vector<float>;

  Lack lack_at(Index layer) const {
    return layer == darknet::kImage ? Lack(groups_->of(layer).size()) : lacks_[layer];
  }
  bool removed(Index layer, Index channel) const {
    return cut_->groups[groups_->of(layer)[channel]];
  }
  std::vector<Index> kept(Index layer) const {
    std::vector<Index> channels;
    for (Index channel = 0; channel < std::ssize(groups_->of(layer)); ++channel) {
      if (!removed(layer, channel)) channels.push_back(channel);
    }
    return channels;
  }

  /// A convolution's output with its scale at zero.
  float resting_value(Index layer, Index channel) const {
    const Tensor& shift = model_->tensors.at(darknet::names_of(layer).shift);
    return darknet::activate(shift.as<float>()[channel], model_->network.layers[layer].activation);
  }

  void drop_layer(Index index, const ResidualBlock& block) {
    Lack lack = lack_at(block.first - 1);
    for (Index channel = 0; index == block.last && channel < std::ssize(lack); ++channel) {
      lack[channel] += resting_value(block.gate, channel);
    }
    lacks_.push_back(std::move(lack));
    numbers_.push_back(numbers_[block.first - 1]);
  }

  void keep_layer(Index index) {
    Layer layer = model_->network.layers[index];
    lacks_.push_back(lack_after(layer, index));
    numbers_.push_back(result_.network.size());
    if (layer.kind == Kind::convolutional) narrow(layer, index);
    for (Index& input : layer.inputs) {
      if (input != darknet::kImage) input = numbers_[input];
    }
    result_.network.layers.push_back(std::move(layer));
  }

  Lack lack_after(const Layer& layer, Index index) const {
    if (layer.kind != Kind::convolutional && layer.kind != Kind::route &&
        layer.kind != Kind::shortcut) {
      return lack_at(layer.inputs[0]);
    }
    Lack lack(groups_->of(index).size());
    Index filled = 0;
    for (const Index input : layer.inputs) {
      const Lack part = lack_at(input);
      if (layer.kind == Kind::route) {
        const Index width = std::ssize(part) / layer.groups;
        std::copy_n(part.begin() + layer.group_id * width, width, lack.begin() + filled);
        filled += width;
      } else if (layer.kind == Kind::shortcut) {
        std::ranges::transform(lack, part, lack.begin(), std::plus{});
      }
    }
    for (Index channel = 0; channel < std::ssize(lack); ++channel) {
      if (layer.kind == Kind::route || !removed(index, channel)) continue;
      lack[channel] = layer.kind == Kind::shortcut
                          ? darknet::activate(lack[channel], layer.activation)
                          : resting_value(index, channel);
    }
    return lack;
  }

  /// What the input's lack would have added to each of the convolution's outputs.
  static std::vector<double> offsets(const Layer& layer, const Tensor& weight, const Lack& lack) {
    const Index per_group = weight.shape[1];
    const Index taps = weight.shape[2] * weight.shape[3];
    std::vector<double> sums(layer.filters);
    for (Index out = 0; out < layer.filters; ++out) {
      const Index first_input = out / (layer.filters / layer.groups) * per_group;
      for (Index in = 0; in < per_group; ++in) {
        const auto filter = weight.as<float>().subspan((out * per_group + in) * taps, taps);
        sums[out] += lack[first_input + in] * std::accumulate(filter.begin(), filter.end(), 0.0);
      }
    }
    return sums;
  }

  void narrow(Layer& layer, Index index) {
    const Names before = darknet::names_of(index);
    const Index input = layer.inputs[0];
    const auto sums = offsets(layer, model_->tensors.at(before.weight), lack_at(input));
    const bool depthwise = is_depthwise(layer, std::ssize(groups_->of(input)));
    const std::vector<Index> outputs = kept(index);
    const std::vector<std::string> old_names = all_of(before);
    const std::vector<std::string> new_names = all_of(darknet::names_of(numbers_[index]));
    for (std::size_t i = 0; i < old_names.size(); ++i) {
      const std::string& name = old_names[i];
      if (!model_->tensors.contains(name)) continue;
      Tensor tensor = model_->tensors.at(name);
      if (name == before.mean || name == before.bias) {
        for (Index out = 0; out < layer.filters; ++out) {
          if (sums[out] == 0) continue;
          tensor.as<float>()[out] +=
              static_cast<float>(name == before.bias ? sums[out] : -sums[out]);
        }
      }
      if (name == before.weight && layer.groups == 1) tensor = take(tensor, 1, kept(input));
      result_.tensors[new_names[i]] = take(tensor, 0, outputs);
    }
    layer.filters = std::ssize(outputs);
    if (depthwise) layer.groups = layer.filters;
  }

  const Detector* model_;
  const ChannelGroups* groups_;
  const Cut* cut_;
  /// `lacks_` and `numbers_` are indexed by a layer's number before the removal.
  std::vector<Lack> lacks_;
  std::vector<Index> numbers_;
  Detector result_;
};

}  // namespace

Detector remove_channels(const Detector& model, const ChannelGroups& groups, const Cut& cut) {
  return ChannelRemover(model, groups, cut).run();
}

}  // namespace lockstep::tools
