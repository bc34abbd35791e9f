#include "tools/prune/channels.hpp"

#include <algorithm>
#include <optional>

namespace lockstep::tools {
namespace {

using darknet::Kind;
using darknet::Layer;
using darknet::Network;

constexpr Index kImageChannels = 3;

/// Follows channels through the layers, joining groups as a union-find does.
class Tracer {
 public:
  explicit Tracer(const Network& network) : flows_(network.size() + 1) {
    flows_.back() = fresh(kImageChannels);
    fix(flows_.back());
    for (Index index = 0; index < network.size(); ++index) {
      flows_[index] = trace(network.layers[index], index);
    }
  }

  ChannelGroups result() {
    ChannelGroups groups{std::vector<ChannelGroup>(parents_.size())};
    for (Index part = 0; part < std::ssize(parents_); ++part) {
      ChannelGroup& group = groups.all[root(part)];
      group.fixed = group.fixed || parts_[part].fixed;
      group.through_shortcut = group.through_shortcut || parts_[part].through_shortcut;
      std::ranges::copy(parts_[part].gates, std::back_inserter(group.gates));
    }
    for (ChannelGroup& group : groups.all) {
      std::ranges::sort(group.gates, {}, [](Channel c) { return std::pair(c.layer, c.index); });
      group.gates.erase(std::ranges::unique(group.gates).begin(), group.gates.end());
    }
    for (const Flows& flows : flows_) {
      std::vector<Index>& numbers = groups.by_layer.emplace_back();
      for (const Flow& flow : flows) numbers.push_back(root(flow.part));
    }
    return groups;
  }

 private:
  /// A channel at one layer, and the batch norms that last made it.
  struct Flow {
    Index part;
    std::vector<Channel> gates;
  };
  using Flows = std::vector<Flow>;

  const Flows& input(const Layer& layer, std::size_t which = 0) const {
    return layer.inputs[which] == darknet::kImage ? flows_.back() : flows_[layer.inputs[which]];
  }

  Flows trace(const Layer& layer, Index index) {
    if (layer.kind == Kind::convolutional) return convolution(layer, index);
    if (layer.kind == Kind::route) return route(layer);
    if (layer.kind == Kind::shortcut) return shortcut(layer);
    if (layer.kind == Kind::yolo) fix(input(layer));
    return input(layer);
  }

  Flows convolution(const Layer& layer, Index index) {
    const Flows& in = input(layer);
    const bool depthwise = is_depthwise(layer, std::ssize(in));
    Flows out = depthwise ? in : fresh(layer.filters);
    for (Index channel = 0; channel < layer.filters; ++channel) {
      out[channel].gates = {{index, channel}};
    }
    if (!layer.batch_normalize) fix(out);
    if (depthwise) return out;
    for (const Flow& flow : in) {
      std::ranges::copy(flow.gates, std::back_inserter(parts_[flow.part].gates));
    }
    if (layer.groups > 1) {
      fix(in);
      fix(out);
    }
    return out;
  }

  Flows route(const Layer& layer) {
    Flows out;
    for (std::size_t which = 0; which < layer.inputs.size(); ++which) {
      const Flows& in = input(layer, which);
      if (layer.groups > 1) fix(in);
      const Index width = std::ssize(in) / layer.groups;
      out.insert(out.end(), in.begin() + layer.group_id * width,
                 in.begin() + (layer.group_id + 1) * width);
    }
    return out;
  }

  Flows shortcut(const Layer& layer) {
    Flows out = input(layer);
    for (std::size_t which = 1; which < layer.inputs.size(); ++which) {
      const Flows& other = input(layer, which);
      if (other.size() != out.size()) {
        fix(other);
        fix(out);
        continue;
      }
      for (std::size_t channel = 0; channel < out.size(); ++channel) {
        parents_[root(out[channel].part)] = root(other[channel].part);
        parts_[out[channel].part].through_shortcut = true;
        std::ranges::copy(other[channel].gates, std::back_inserter(out[channel].gates));
      }
    }
    return out;
  }

  Flows fresh(Index count) {
    Flows flows;
    while (std::ssize(flows) < count) {
      flows.push_back({std::ssize(parents_)});
      parents_.push_back(flows.back().part);
    }
    parts_.resize(parents_.size());
    return flows;
  }

  void fix(const Flows& flows) {
    for (const Flow& flow : flows) parts_[flow.part].fixed = true;
  }

  Index root(Index part) {
    while (parents_[part] != part) part = parents_[part] = parents_[parents_[part]];
    return part;
  }

  std::vector<Index> parents_;
  std::vector<ChannelGroup> parts_;
  /// The image's are last.
  std::vector<Flows> flows_;
};

std::optional<ResidualBlock> block_ending_at(const Network& network, Index last) {
  const Layer& shortcut = network.layers[last];
  if (shortcut.kind != Kind::shortcut || shortcut.inputs.size() != 2 ||
      shortcut.activation != darknet::Activation::linear) {
    return {};
  }
  ResidualBlock block{shortcut.inputs[1] + 1, last, last - 1};
  const auto inside = [&](Index layer) { return layer >= block.first && layer < last; };
  for (Index index = block.first; index < network.size(); ++index) {
    const Layer& layer = network.layers[index];
    if (inside(index) && layer.kind != Kind::convolutional && layer.kind != Kind::dropout)
      return {};
    if (index > last && std::ranges::any_of(layer.inputs, inside)) return {};
  }
  while (inside(block.gate) && network.layers[block.gate].kind == Kind::dropout) --block.gate;
  if (!inside(block.gate) || !network.layers[block.gate].batch_normalize) return {};
  return block;
}

}  // namespace

bool is_depthwise(const Layer& layer, Index input_channels) {
  return layer.groups > 1 && layer.groups == input_channels && layer.filters == input_channels;
}

ChannelGroups find_channel_groups(const Network& network) {
  return Tracer(network).result();
}

std::vector<ResidualBlock> residual_blocks(const Network& network) {
  const std::vector<Index> widths = channels(network);
  std::vector<ResidualBlock> blocks;
  for (Index last = 0; last < network.size(); ++last) {
    const auto block = block_ending_at(network, last);
    if (block && block->first > 0 && widths[block->first - 1] == widths[last]) {
      blocks.push_back(*block);
    }
  }
  return blocks;
}

}  // namespace lockstep::tools
