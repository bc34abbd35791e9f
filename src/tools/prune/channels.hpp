#pragma once

#include <vector>

#include "lockstep/tasks/darknet.hpp"

namespace lockstep::tools {

namespace darknet = tasks::darknet;

/// One channel of one layer's output.
struct Channel {
  Index layer = 0;
  Index index = 0;

  friend bool operator==(const Channel&, const Channel&) = default;
};

/// Channels that stay or go together: routes, pools and depthwise convolutions pass a channel on,
/// and a shortcut ties two.
struct ChannelGroup {
  /// The batch norms whose output a dense convolution reads, earliest first. With all their scales
  /// at zero the group is a constant, whatever lies before them.
  std::vector<Channel> gates;
  /// Part of the image or a head, or in a place that a change of width would upset.
  bool fixed = false;
  bool through_shortcut = false;
};

struct ChannelGroups {
  std::vector<ChannelGroup> all;
  /// For each layer's output channels, and then for the image's, their groups.
  std::vector<std::vector<Index>> by_layer;

  const std::vector<Index>& of(Index layer) const {
    return layer == darknet::kImage ? by_layer.back() : by_layer[layer];
  }
};

ChannelGroups find_channel_groups(const darknet::Network& network);

/// Whether each output channel reads the input channel of its own number alone.
bool is_depthwise(const darknet::Layer& layer, Index input_channels);

/// The layers from `first` to the shortcut `last`, which nothing else reads from inside.
struct ResidualBlock {
  Index first = 0;
  Index last = 0;
  /// The convolution with the block's last batch norm.
  Index gate = 0;
};

std::vector<ResidualBlock> residual_blocks(const darknet::Network& network);

}  // namespace lockstep::tools
