#include "lockstep/tasks/darknet.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/ops.hpp"

#include "support/cuda.hpp"
#include "support/darknet_cfg.hpp"
#include "support/harness.hpp"
#include "support/throws.hpp"
#include "tasks/detect/darknet/colour.hpp"
#include "tasks/detect/darknet/degradation.hpp"
#include "tasks/detect/darknet/map_weights.hpp"
#include "tasks/detect/darknet/model.hpp"
#include "tasks/detect/darknet/ops/loss.hpp"

namespace lockstep::tasks::darknet {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::throws_with;

constexpr std::string_view kCfg = R"([net]
[convolutional]
filters=8
size=3
stride=2
pad=1
batch_normalize=1
activation=mish
[convolutional]
filters=12
batch_normalize=1
activation=leaky
[convolutional]
filters=12
groups=12
size=3
pad=1
batch_normalize=1
activation=leaky
[convolutional]
filters=8
batch_normalize=1
activation=linear
[dropout]
probability=.1
[shortcut]
from=0
[convolutional]
filters=4
batch_normalize=1
[route]
layers=-1,-2
groups=2
group_id=1
[maxpool]
stride=2
[convolutional]
filters=14
activation=linear
[yolo]
mask=0,2
anchors=4,4, 6,9, 10,7
classes=2
num=3
)";

/// kCfg with one change.
Network changed(const std::string& from, const std::string& to) {
  std::string text(kCfg);
  return parse_cfg(text.replace(text.find(from), from.size(), to), "my.cfg");
}

Network small() {
  return parse_cfg(kCfg, "my.cfg");
}

struct Built {
  /// Zeros, in PyTorch's order.
  NamedTensors tensors;
  Index parameters = 0;
  Index convolutions = 0;
  Index flops = 0;
};

Built build(const Network& network, Index side) {
  graph::Variables variables;
  graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
  build_heads(nn::Scope(graph), graph.input("x", {DType::f32, {1, side, side, 3}}), network, {});
  Built built;
  for (const graph::Variable& variable : variables.all()) {
    Shape shape = variable.shape;
    if (shape.size() == 4) shape = {shape[0], shape[3], shape[1], shape[2]};
    built.tensors[variable.name] = Tensor::zeros(DType::f32, shape);
    if (variable.is_parameter()) built.parameters += element_count(shape);
  }
  for (const graph::Node& node : graph.nodes()) {
    if (!graph.made_by(node.outputs[0], "convolution")) continue;
    const Shape out = graph.type(node.outputs[0]).shape;
    built.flops += 2 * out[1] * out[2] * element_count(graph.type(node.inputs[1]).shape);
    ++built.convolutions;
  }
  return built;
}

TEST(Darknet, BuiltInNetworksHaveThePublishedSizes) {
  struct Published {
    const char* name;
    Index side;
    Index layers;
    Index convolutions;
    Index parameters;
    Index bytes;
    double billion_flops;
  };
  for (const Published& known :
       std::vector<Published>{{"yolov3", 416, 107, 75, 61'949'149, 248'007'048, 65.864},
                              {"yolov3-tiny", 416, 24, 13, 8'852'366, 35'434'956, 5.565},
                              {"yolov4", 608, 162, 110, 64'363'101, 257'717'640, 128.389},
                              {"yolov4-tiny", 416, 38, 21, 6'056'606, 24'251'276, 6.908},
                              {"yolo-fastest", 320, 131, 84, 332'798, 1'384'268, 0.251}}) {
    SCOPED_TRACE(known.name);
    const Network network = built_in(known.name);
    const Built built = build(network, known.side);
    EXPECT_EQ(network.size(), known.layers);
    EXPECT_EQ(built.convolutions, known.convolutions);
    EXPECT_EQ(built.parameters, known.parameters);
    EXPECT_NEAR(static_cast<double>(built.flops) / 1e9, known.billion_flops, 1e-3);
    EXPECT_EQ(std::ssize(weights_bytes(network, built.tensors, 0)), known.bytes);
  }
}

TEST(Darknet, ReadsLayersWithDarknetsDefaults) {
  const Network network = small();
  EXPECT_THAT(channels(network), ElementsAre(8, 12, 12, 8, 8, 8, 4, 6, 6, 14, 14));
  EXPECT_THAT(strides(network), ElementsAre(2, 2, 2, 2, 2, 2, 2, 2, 4, 4, 4));
  EXPECT_THAT(shapes(network, 10, 14).back(), ElementsAre(3, 4, 14));
  EXPECT_THAT(network.layers[5].inputs, ElementsAre(4, 0));
  EXPECT_THAT(network.layers[7].inputs, ElementsAre(6, 5));
  EXPECT_EQ(network.layers[6].activation, Activation::logistic);
  EXPECT_EQ(network.layers[10].head.iou_loss, "mse");
}

TEST(Darknet, SpellingChangesNoLayer) {
  for (const auto& [from, to] : std::vector<std::pair<std::string, std::string>>{
           {"filters=8\n", "\tfilters = 8.0  # eight\r\n; a comment\n\n"},
           {"filters=8\n", "filters=8\nfilters=9\n"},
           {"pad=1", "padding=1"},
           {"from=0", "from=-5"},
           {"[maxpool]", "[ max ]"},
           {"10,7", "1e1,7.,"},
           {"num=3\n", "num=3"}}) {
    EXPECT_EQ(changed(from, to).layers, small().layers) << to;
  }
}

TEST(Darknet, RefusesACfgWithTheLineAndTheCause) {
  struct Mistake {
    const char* from;
    const char* to;
    const char* line;
    const char* cause;
  };
  for (const Mistake& mistake : std::vector<Mistake>{
           {"[dropout]", "[reorg]", "my.cfg:24", "[reorg] is not supported"},
           {"filters=8", "filtres=8", "my.cfg:3", "Did you mean filters?"},
           {"filters=8", "filters 8", "my.cfg:3", "neither a [section] nor key=value"},
           {"filters=8", "filters=-8", "my.cfg:3", "filters is '-8'"},
           {"filters=8", "xnor=1", "my.cfg:3", "'xnor' of [convolutional] is not supported"},
           {"=mish", "=relu6", "my.cfg:8", "relu6"},
           {"groups=12", "groups=5", "my.cfg:13", "12 channels into 5"},
           {"from=0", "from=1", "my.cfg:26", "adds 12 channels of layer 1 to 8"},
           {"from=0", "from=-6", "my.cfg:27", "not a layer before it"},
           {"layers=-1,-2", "layers=7", "my.cfg:32", "not a layer before it"},
           {"layers=-1,-2", "", "my.cfg:31", "lacks layers"},
           {"group_id=1", "group_id=2", "my.cfg:34", "below groups"},
           {"size=3\npad=1", "size=3\npad=0", "my.cfg:26", "joins grids of 6x6 and 8x8"},
           {"mask=0,2", "mask=0,3", "my.cfg:41", "names anchor 3"},
           {"num=3", "num=4", "my.cfg:42", "6 numbers"},
           {"num=3", "new_coords=1", "my.cfg:40", "activation=logistic"},
           {"num=3", "truth_thresh=0.9", "my.cfg:44", "only truth_thresh=1"},
           {"num=3", "[maxpool]", "my.cfg:44", "reads the [yolo] layer"},
           {"classes=2", "classes=3", "my.cfg:40", "needs filters=16"}}) {
    EXPECT_THAT([&] { shapes(changed(mistake.from, mistake.to), 16, 16); },
                throws_with<BadInput>(mistake.line, mistake.cause));
  }
  EXPECT_THAT([] { parse_cfg("[net]\n[maxpool]", "a.cfg"); }, throws_with<BadInput>("[yolo]"));
  EXPECT_THAT([] { parse_cfg("# nothing", "a.cfg"); }, throws_with<BadInput>("a.cfg", "no cfg"));
}

TEST(Darknet, SparsityModesChooseTheirLayers) {
  EXPECT_THAT(penalised_layers(small(), 0), ElementsAre(2));
  EXPECT_THAT(penalised_layers(small(), 1), ElementsAre(0, 2, 3));
  EXPECT_THAT(penalised_layers(small(), 2), ElementsAre(3));
  // Of YOLOv4's 107 batch norms, 2 feed an upsampling and 1 the pyramid; 23 end a residual block,
  // and 5 start a chain of them.
  const Network yolov4 = built_in("yolov4");
  EXPECT_EQ(penalised_layers(yolov4, 0).size(), 76);
  EXPECT_EQ(penalised_layers(yolov4, 1).size(), 104);
  EXPECT_EQ(penalised_layers(yolov4, 2).size(), 23);
}

/// The numbers of a .weights file for `classes`: 1, 2, 3 and so on.
std::vector<float> counting(Index classes) {
  const Network network = with_classes(small(), classes);
  std::vector<float> numbers((weights_bytes(network, build(network, 8).tensors, 0).size() - 20) /
                             4);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

Pretrained adopted(const std::vector<float>& numbers) {
  return map_weights(small(), {{"darknet", Tensor::from_floats({std::ssize(numbers)}, numbers)}});
}

TEST(DarknetWeights, AreReadInDarknetsOrderAndWrittenBack) {
  const std::vector<float> numbers = counting(2);
  const Pretrained whole = adopted(numbers);
  const Names first = names_of(0);
  std::vector<float> starts;
  for (const auto& name : {first.shift, first.scale, first.mean, first.variance, first.weight}) {
    starts.push_back(whole.tensors.at(name).as<float>()[0]);
  }
  EXPECT_THAT(starts, ElementsAre(1, 9, 17, 25, 33));
  EXPECT_TRUE(whole.notes.empty());
  EXPECT_FALSE(whole.optional(names_of(9).bias));
  const std::string bytes = weights_bytes(small(), whole.tensors, 7);
  EXPECT_EQ(bytes.substr(0, 20), std::string("\0\0\0\0\2\0\0\0\5\0\0\0\7\0\0\0\0\0\0\0", 20));
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(bytes)).subspan(20),
                                 std::as_bytes(std::span(numbers))));
}

TEST(DarknetWeights, AHeadForOtherClassesIsReset) {
  for (const Index classes : {1, 7, 80}) {
    const Pretrained other = adopted(counting(classes));
    EXPECT_THAT(other.notes, ElementsAre(HasSubstr(fmt::format("for {} classes", classes))));
    EXPECT_FALSE(other.tensors.contains(names_of(9).bias));
    EXPECT_TRUE(other.optional(names_of(9).weight));
    EXPECT_FALSE(other.optional(names_of(6).weight));
  }
}

TEST(DarknetWeights, MayEndWithALayerButNowhereElse) {
  constexpr Index kTwoLayers = 8 * (4 + 27) + 12 * (4 + 8);
  std::vector<float> numbers = counting(2);
  numbers.resize(kTwoLayers);
  const Pretrained backbone = adopted(numbers);
  EXPECT_EQ(backbone.tensors.size(), 10);
  EXPECT_THAT(backbone.notes, ElementsAre(HasSubstr("end with layer 1")));
  EXPECT_TRUE(backbone.optional(names_of(2).scale));
  EXPECT_FALSE(backbone.optional(names_of(1).scale));

  for (const Index length :
       {Index{0}, kTwoLayers - 1, kTwoLayers + 12, std::ssize(counting(2)) + 1}) {
    numbers.resize(length, 1);
    EXPECT_THAT([&] { adopted(numbers); }, throws_with<BadInput>("do not fit")) << length;
  }
  numbers = counting(2);
  numbers[24] = -1;
  EXPECT_THAT([&] { adopted(numbers); }, throws_with<BadInput>("do not fit")) << "a variance";
}

TEST(DarknetWeights, OfAnotherKindOfModelAreRefused) {
  EXPECT_THAT([] { map_weights(small(), {{"conv1.weight", Tensor::zeros(DType::f32, {1})}}); },
              throws_with<BadInput>("not a Darknet network's"));
}

TEST(DarknetColours, ChangeAsInHsvAndOnlyWithinThePart) {
  const auto after = [](const HsvChange& change) {
    std::vector<std::uint8_t> pixels{200, 100, 50, 9, 9, 9, 1, 2, 3};
    change_colours({pixels, {1, 3}}, {{0, 1}, {0, 2}}, change);
    return pixels;
  };
  EXPECT_THAT(after({.hue = 1.0 / 3}), ElementsAre(50, 200, 100, 9, 9, 9, 1, 2, 3));
  EXPECT_THAT(after({.hue = -1.0 / 6}), ElementsAre(200, 50, 150, 9, 9, 9, 1, 2, 3));
  EXPECT_THAT(after({.saturation = 0.5}), ElementsAre(200, 150, 125, 9, 9, 9, 1, 2, 3));
  EXPECT_THAT(after({.value = 2}), ElementsAre(255, 200, 100, 18, 18, 18, 1, 2, 3));
}

/// A canvas of 48 x 96 with columns of black and white in turn, whose left half is changed.
class DarknetDegradation : public ::testing::Test {
 protected:
  DarknetDegradation() {
    for (std::size_t i = 0; i < pixels_.size(); ++i) pixels_[i] = i / 3 % 2 == 0 ? 0 : 200;
  }

  int at(Index row, Index column) const { return pixels_[3 * (row * 96 + column)]; }

  std::vector<std::uint8_t> pixels_ = std::vector<std::uint8_t>(std::size_t{3} * 48 * 96);
  data::Canvas canvas_{pixels_, {48, 96}};
  data::Rectangle left_{{0, 48}, {0, 48}};
  /// 24 pixels a side, from row and column 12.
  std::vector<detect::Truth> truths_{{0.125, 0.25, 0.375, 0.75}};
};

TEST_F(DarknetDegradation, ABlurOfOneSparesTheTruths) {
  blur(canvas_, left_, 1, truths_);
  EXPECT_THAT((std::array{at(20, 11), at(20, 12), at(20, 35), at(20, 36), at(11, 12), at(36, 35)}),
              ElementsAre(100, 0, 200, 100, 100, 100));
  EXPECT_THAT((std::array{at(20, 47), at(20, 48)}), ElementsAre(100, 0));
}

TEST_F(DarknetDegradation, AWiderBlurIsHeldToAnEighthOfTheSmallestTruth) {
  blur(canvas_, left_, 9, {});
  EXPECT_EQ(at(20, 20), 0);
  std::ranges::fill(pixels_, 0);
  pixels_[std::size_t{3} * (20 * 96 + 20)] = 160;
  blur(canvas_, left_, 9, truths_);
  // The window of 3 has the weights 1, 2 and 1.
  EXPECT_THAT((std::array{at(20, 20), at(20, 21), at(21, 21), at(20, 22)}),
              ElementsAre(40, 20, 10, 0));
}

TEST_F(DarknetDegradation, NoiseOnlyBrightens) {
  const std::vector<std::uint8_t> before = pixels_;
  Random random(0, 0, 0, "noise");
  add_noise(canvas_, left_, 10, random);
  std::array<double, 3> sums{};
  for (std::size_t i = 0; i < before.size(); ++i) {
    ASSERT_TRUE(i / 3 % 96 < 48 ? pixels_[i] >= before[i] : pixels_[i] == before[i]) << i;
    sums.at(i % 3) += pixels_[i] - before[i];
  }
  // The positive half of a normal distribution has a mean of its deviation over the root of 2 pi.
  for (const double sum : sums) EXPECT_NEAR(sum / (48 * 48), 3.99, 0.4);
}

/// Four truths a sample on a grid of 2 by 3, so that some share a slot.
testing::Model loss_model(const LossOptions& options, bool new_coords = false) {
  return [=](graph::Graph& graph) {
    const detect::YoloLevel level{testing::trainable_samples(graph, "logits", {2, 3, 16}),
                                  {{0.3F, 0.5F}, {0.6F, 0.4F}},
                                  1.1F,
                                  false,
                                  new_coords};
    const graph::Value boxes =
        activate(graph, graph.input("boxes", {DType::f32, {graph.batch(), 4, 4}}),
                 graph::Activation::sigmoid);
    const graph::Value labels = graph.input("classes", {DType::i32, {graph.batch(), 4}});
    const graph::Value assigned =
        assign_truths(graph, level, boxes, labels,
                      {{level.anchors[1], {0.1F, 0.1F}, level.anchors[0]}, {2, 0}, 0.5F});
    const graph::Value sums = yolo_loss(graph, level, boxes, labels, assigned, options);
    // The three terms get gradients that differ.
    return add(graph, mean(graph, sums), mean(graph, slice_channels(graph, sums, {0, 2})));
  };
}

constexpr LossOptions kCiou{.box_weight = 3, .share_boxes = true, .smoothing = 0.1F};
constexpr LossOptions kDarknetStep{.darknet_step = true, .share_boxes = true, .smoothing = 0.1F};
constexpr LossOptions kOverlapTargets{
    .darknet_step = true, .ignore_above = 0.2F, .overlap_targets = true};

TEST(YoloLoss, GradientsMatchFiniteDifferences) {
  // CIoU's cannot: its alpha is held constant. tests/peers compares it with torchvision's.
  using detect::OverlapKind;
  for (const OverlapKind kind : {OverlapKind::iou, OverlapKind::giou, OverlapKind::diou}) {
    testing::expect_gradients_match_finite_differences(
        loss_model({.overlap = kind, .box_weight = 3, .share_boxes = true}));
  }
  testing::expect_gradients_match_finite_differences(
      loss_model({.by_overlap = false, .object_weight = 2, .smoothing = 0.1F}));
}

TEST(YoloLoss, GradientsWithNewCoordsMatchFiniteDifferences) {
  for (const bool by_overlap : {false, true}) {
    testing::expect_gradients_match_finite_differences(loss_model(
        {.by_overlap = by_overlap, .overlap = detect::OverlapKind::diou, .smoothing = 0.1F}, true));
  }
}

TEST(YoloLoss, HasTheSameBitsOnAnyRanksAndThreads) {
  testing::expect_same_bits_on_any_ranks(loss_model(kCiou));
  testing::expect_same_bits_on_any_ranks(loss_model(kDarknetStep));
  testing::expect_same_bits_on_any_ranks(loss_model(kOverlapTargets, true));
}

/// Decodes a fixed network's head and an IoU-aware one.
graph::Value decoding_model(graph::Graph& graph) {
  const graph::Value images = testing::trainable_samples(graph, "images", {8, 8, 3});
  const auto heads = build_heads(nn::Scope(graph) / "fixed", images, small(), {.fixed = true});
  const detect::YoloLevel aware{
      testing::trainable_samples(graph, "aware", {3, 2, 8}), {{0.2F, 0.4F}}, 1.05F, true};
  graph.output("candidates",
               detect::yolo_candidates(graph, {heads[0], aware}, {.iou_factor = 0.4F}));
  return testing::loss_of(graph, aware.logits);
}

class YoloOpsOnCuda : public testing::CudaTest {};

TEST_F(YoloOpsOnCuda, AgreeWithTheCpu) {
  testing::expect_gpu_like_cpu(loss_model(kCiou));
  testing::expect_same_bits_on_any_ranks(loss_model(kCiou), testing::Executor::cuda);
  testing::expect_gpu_like_cpu(loss_model(kOverlapTargets, true));
  testing::expect_gpu_like_cpu(decoding_model);
}

}  // namespace
}  // namespace lockstep::tasks::darknet
