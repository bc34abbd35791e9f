#include <algorithm>
#include <array>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/darknet.hpp"

/// The published networks, layer for layer, so that their weight files fit.
namespace lockstep::tasks::darknet {
namespace {

constexpr Index kCocoClasses = 80;

struct Stage {
  Index channels;
  Index blocks;
};
constexpr std::array<Stage, 5> kStages{{{64, 1}, {128, 2}, {256, 8}, {512, 8}, {1024, 4}}};

/// Each function appends layers, and gives the index of its last.
class CfgBuilder {
 public:
  explicit CfgBuilder(Head head) : head_(std::move(head)) { head_.classes = kCocoClasses; }

  void activate_with(Activation activation) { activation_ = activation; }
  Index last() const { return network_.size() - 1; }
  const Network& network() const { return network_; }

  Index conv(Index size, Index filters, Index stride = 1) {
    return add({.filters = filters,
                .size = size,
                .stride = stride,
                .padding = size / 2,
                .batch_normalize = true,
                .activation = activation_});
  }
  Index depthwise(Index size, Index channels, Index stride = 1) {
    network_.layers[conv(size, channels, stride)].groups = channels;
    return last();
  }
  /// A 1x1 convolution without an activation.
  Index project(Index filters) {
    network_.layers[conv(1, filters)].activation = Activation::linear;
    return last();
  }
  Index dropout(double probability) {
    return add({.kind = Kind::dropout, .probability = probability});
  }
  Index shortcut(Index from) { return add({.kind = Kind::shortcut, .inputs = {last(), from}}); }
  Index upsample() { return add({.kind = Kind::upsample, .stride = 2}); }
  Index maxpool(Index size, Index stride) {
    return add({.kind = Kind::maxpool, .size = size, .stride = stride, .padding = size - 1});
  }
  Index route(std::vector<Index> inputs) {
    return add({.kind = Kind::route, .inputs = std::move(inputs)});
  }
  Index second_half() { return add({.kind = Kind::route, .groups = 2, .group_id = 1}); }

  Index residuals(Index count, Index narrow, Index wide) {
    for (Index block = 0; block < count; ++block) {
      const Index from = last();
      conv(1, narrow);
      conv(3, wide);
      shortcut(from);
    }
    return last();
  }
  /// 1x1 convolutions to `channels`, with `between` 3x3 ones to twice as many between them.
  Index alternate(Index between, Index channels) {
    for (Index pair = 0; pair < between; ++pair) {
      conv(1, channels);
      conv(3, 2 * channels);
    }
    return conv(1, channels);
  }
  Index up(Index channels) {
    conv(1, channels);
    return upsample();
  }

  void head(Index channels, Index first_anchor, double scale_x_y = 1) {
    conv(3, 2 * channels);
    predict(first_anchor, scale_x_y);
  }
  void predict(Index first_anchor, double scale_x_y = 1) {
    head_.mask = {first_anchor, first_anchor + 1, first_anchor + 2};
    head_.scale_x_y = scale_x_y;
    add({.filters = head_.channels()});
    add({.kind = Kind::yolo, .head = head_});
  }

 private:
  Index add(Layer layer) {
    if (layer.inputs.empty()) layer.inputs = {last()};
    network_.layers.push_back(std::move(layer));
    return last();
  }

  Network network_;
  Head head_;
  Activation activation_ = Activation::leaky;
};

Network yolov3() {
  CfgBuilder net(
      {.anchors = {10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326},
       .ignore_thresh = 0.7});
  net.conv(3, 32);
  std::vector<Index> stages;
  for (const auto [channels, blocks] : kStages) {
    net.conv(3, channels, 2);
    stages.push_back(net.residuals(blocks, channels / 2, channels));
  }
  Index trunk = net.alternate(2, 512);
  net.head(512, 6);
  for (const Index level : {1, 0}) {
    const Index channels = 128 << level;
    net.route({trunk});
    net.route({net.up(channels), stages[2 + level]});
    trunk = net.alternate(2, channels);
    net.head(channels, 3 * level);
  }
  return net.network();
}

/// The output of each stage.
std::vector<Index> csp_darknet53(CfgBuilder& net) {
  net.activate_with(Activation::mish);
  net.conv(3, 32);
  std::vector<Index> stages;
  for (const auto [channels, blocks] : kStages) {
    const Index half = std::max<Index>(64, channels / 2);
    const Index entry = net.conv(3, channels, 2);
    const Index bypass = net.conv(1, half);
    net.route({entry});
    net.conv(1, half);
    net.residuals(blocks, channels / 2, half);
    net.route({net.conv(1, half), bypass});
    stages.push_back(net.conv(1, channels));
  }
  net.activate_with(Activation::leaky);
  return stages;
}

void pyramid_pool(CfgBuilder& net, const std::vector<Index>& sizes) {
  const Index input = net.last();
  std::vector<Index> pools{input};
  for (const Index size : sizes) {
    if (net.last() != input) net.route({input});
    pools.insert(pools.begin(), net.maxpool(size, 1));
  }
  net.route(pools);
}

Network yolov4() {
  CfgBuilder net(
      {.anchors = {12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401},
       .ignore_thresh = 0.7,
       .iou_thresh = 0.213,
       .iou_loss = "ciou",
       .iou_normalizer = 0.07,
       .max_delta = 5});
  const std::vector<Index> stages = csp_darknet53(net);
  net.alternate(1, 512);
  pyramid_pool(net, {5, 9, 13});
  std::vector<Index> top_down{0, 0, net.alternate(1, 512)};
  for (const Index level : {1, 0}) {
    const Index channels = 128 << level;
    const Index upsampled = net.up(channels);
    net.route({stages[2 + level]});
    net.route({net.conv(1, channels), upsampled});
    top_down[level] = net.alternate(2, channels);
  }
  Index trunk = top_down[0];
  net.head(128, 0, 1.2);
  for (const Index level : {1, 2}) {
    const Index channels = 128 << level;
    net.route({trunk});
    net.route({net.conv(3, channels, 2), top_down[level]});
    trunk = net.alternate(2, channels);
    net.head(channels, 3 * level, level == 1 ? 1.1 : 1.05);
  }
  return net.network();
}

Head tiny_head() {
  return {.anchors = {10, 14, 23, 27, 37, 58, 81, 82, 135, 169, 344, 319}, .ignore_thresh = 0.7};
}

Network with_tiny_neck(CfgBuilder& net, Index lateral, Index first_anchor, double scale_x_y) {
  const Index trunk = net.conv(1, 256);
  net.head(256, 3, scale_x_y);
  net.route({trunk});
  net.route({net.up(128), lateral});
  net.head(128, first_anchor, scale_x_y);
  return net.network();
}

Network yolov3_tiny() {
  CfgBuilder net(tiny_head());
  Index lateral = 0;
  for (const Index channels : {16, 32, 64, 128, 256}) {
    lateral = net.conv(3, channels);
    net.maxpool(2, 2);
  }
  net.conv(3, 512);
  net.maxpool(2, 1);
  net.conv(3, 1024);
  return with_tiny_neck(net, lateral, 0, 1);
}

Network yolov4_tiny() {
  Head head = tiny_head();
  head.iou_loss = "ciou";
  head.iou_normalizer = 0.07;
  CfgBuilder net(head);
  net.conv(3, 32, 2);
  net.conv(3, 64, 2);
  Index lateral = 0;
  for (const Index channels : {64, 128, 256}) {
    const Index entry = net.conv(3, channels);
    net.second_half();
    const Index inner = net.conv(3, channels / 2);
    net.route({net.conv(3, channels / 2), inner});
    lateral = net.conv(1, channels);
    net.route({entry, lateral});
    net.maxpool(2, 2);
  }
  net.conv(3, 512);
  return with_tiny_neck(net, lateral, 1, 1.05);
}

/// Inverted residual blocks. The output of each stage.
std::vector<Index> fastest_backbone(CfgBuilder& net) {
  struct Inverted {
    /// The stride of the first block, which has no shortcut.
    Index stride;
    Index first_expanded;
    Index expanded;
    Index channels;
    Index residuals;
  };
  constexpr std::array<Inverted, 6> kBlocks{{{1, 8, 8, 4, 1},
                                             {2, 24, 32, 8, 2},
                                             {2, 32, 48, 8, 2},
                                             {1, 48, 96, 16, 4},
                                             {2, 96, 136, 24, 4},
                                             {2, 136, 224, 48, 5}}};
  const auto block = [&](Index expanded, Index stride, Index channels) {
    net.conv(1, expanded);
    net.depthwise(3, expanded, stride);
    net.project(channels);
  };
  net.conv(3, 8, 2);
  std::vector<Index> stages;
  for (const auto [stride, first_expanded, expanded, channels, residuals] : kBlocks) {
    block(first_expanded, stride, channels);
    for (Index count = 0; count < residuals; ++count) {
      const Index from = net.last();
      block(expanded, 1, channels);
      net.dropout(0.15);
      net.shortcut(from);
    }
    stages.push_back(net.last());
  }
  return stages;
}

/// dog-qiuqiu's Yolo-Fastest 1.1.
Network yolo_fastest() {
  CfgBuilder net({.anchors = {12, 18, 37, 49, 52, 132, 115, 73, 119, 199, 242, 238},
                  .iou_thresh = 0.213,
                  .iou_loss = "ciou",
                  .iou_normalizer = 0.07});
  const auto head = [&](Index channels, Index first_anchor) {
    for (int pair = 0; pair < 2; ++pair) {
      net.depthwise(5, channels);
      net.project(channels);
    }
    net.predict(first_anchor);
  };
  const std::vector<Index> stages = fastest_backbone(net);
  pyramid_pool(net, {3, 5, 9});
  const Index trunk = net.conv(1, 96);
  head(96, 3);
  net.route({trunk});
  net.route({net.upsample(), stages[4]});
  head(120, 0);
  return net.network();
}

}  // namespace

std::vector<std::string> built_in_names() {
  return {"yolov4-tiny", "yolov4", "yolov3-tiny", "yolov3", "yolo-fastest"};
}

Network built_in(const std::string& name) {
  if (name == "yolov3") return yolov3();
  if (name == "yolov3-tiny") return yolov3_tiny();
  if (name == "yolov4") return yolov4();
  if (name == "yolov4-tiny") return yolov4_tiny();
  if (name == "yolo-fastest") return yolo_fastest();
  throw Failure("{} is not a built-in Darknet network", name);
}

}  // namespace lockstep::tasks::darknet
