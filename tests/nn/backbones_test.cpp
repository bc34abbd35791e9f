#include "lockstep/nn/backbones.hpp"

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"

#include "support/harness.hpp"

namespace lockstep::nn {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;

class Backbone : public ::testing::Test {
 protected:
  Index parameters() const {
    Index count = 0;
    for (const graph::Variable& variable : variables_.all()) {
      if (variable.is_parameter()) count += element_count(variable.shape);
    }
    return count;
  }
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const graph::Variable& variable : variables_.all()) all.push_back(variable.name);
    return all;
  }
  /// Each map's height and channels.
  std::vector<Shape> sizes(const FeatureMaps& maps) const {
    std::vector<Shape> all;
    for (const Value map : maps) all.push_back({graph_.type(map).shape[1], scope_.channels(map)});
    return all;
  }

  graph::Variables variables_;
  graph::Graph graph_{variables_, {2, 1}, graph::Phase::training};
  Scope scope_{graph_};
  Value images_ = graph_.input("images", {DType::f32, {2, 70, 33, 3}});
};

TEST_F(Backbone, ResNet50VdWithDeformableC5HasPpYolosParameters) {
  const auto maps = resnet_vd(scope_, images_, {.deformable = {false, false, false, true}});
  EXPECT_EQ(parameters(), 23'900'593);
  EXPECT_THAT(sizes(maps),
              ElementsAre(Shape{18, 256}, Shape{9, 512}, Shape{5, 1024}, Shape{3, 2048}));
  EXPECT_THAT(names(), Contains("res5.res5c.branch2b.conv_offset.bias"));
}

TEST_F(Backbone, ResNet18VdHasPpYolosParameters) {
  resnet_vd(scope_, images_, {.depth = 18});
  EXPECT_EQ(parameters(), 11'199'968);
}

TEST_F(Backbone, MobileNetV3HasPpYoloTinysParameters) {
  const auto maps = mobilenet_v3(scope_, images_, {.scale = 0.5});
  EXPECT_EQ(parameters(), 738'662);
  EXPECT_THAT(sizes(maps), ElementsAre(Shape{18, 16}, Shape{9, 24}, Shape{5, 56}, Shape{3, 80}));
}

TEST_F(Backbone, UnknownDesignsAreRefused) {
  EXPECT_THROW(resnet_vd(scope_, images_, {.depth = 19}), BadInput);
  EXPECT_THROW(mobilenet_v3(scope_, images_, {.scale = 0}), BadInput);
}

TEST_F(Backbone, ResNetVdKnowsItsPeersNames) {
  const ResNetVdOptions options{.depth = 101};
  resnet_vd(scope_, images_, options);
  const std::map<std::string, std::string> ours{
      {"res3.res3a.short.conv.norm._variance", "res3.res3a.short.conv.norm.running_var"},
      {"conv1.conv1_1.norm._mean", "conv1.conv1_1.norm.running_mean"},
      {"conv1.1.bn.bias", "conv1.conv1_2.norm.bias"},
      {"conv1.1.bias", "conv1.conv1_1.norm.bias"},
      {"stages.2.22.conv2.conv.weight", "res4.res4b22.branch2c.conv.weight"},
      {"stages.0.0.shortcut.conv.bn.weight", "res2.res2a.short.norm.weight"},
      {"stages.3.0.shortcut.conv.conv.weight", "res5.res5a.short.conv.conv.weight"},
      {"layer3.1.bn1.running_var", "res4.res4b1.branch2a.norm.running_var"},
  };
  for (const auto& [given, name] : ours) {
    EXPECT_EQ(resnet_vd_name(given, options), name);
    EXPECT_THAT(names(), Contains(name));
  }
  for (const std::string& name : names()) EXPECT_EQ(resnet_vd_name(name, options), name);
  for (const std::string unknown : {"", "conv1.weight", "layer5.0.bn1.bias", "layer1.3.bn1.bias",
                                    "stages.99999999999999999999.0.x", "stages.1", "layer"}) {
    EXPECT_EQ(resnet_vd_name(unknown, options), unknown);
  }
  EXPECT_EQ(resnet_vd_name("fc.weight", options), "");
}

TEST(BackboneNames, MobileNetV3LeavesOutWhatTheOptionsDo) {
  const MobileNetV3Options dbnet{.squeeze_excite = false, .last_conv = true};
  EXPECT_EQ(mobilenet_v3_name("stages.1.0.se.conv1.bias", {}), "conv5.mid_se.conv1.bias");
  EXPECT_EQ(mobilenet_v3_name("stages.1.0.se.conv1.bias", dbnet), "");
  EXPECT_EQ(mobilenet_v3_name("stages.3.3.bn.bias", dbnet), "conv17.bn.bias");
  EXPECT_EQ(mobilenet_v3_name("conv17.bn._mean", {}), "");
  EXPECT_EQ(mobilenet_v3_name("conv2.linear_conv.bn._mean", {}),
            "conv2.linear_conv.bn.running_mean");
}

TEST(Blocks, ADeformableLayerStartsAsHalfAnOrdinaryOne) {
  const auto result = [](bool deformable) {
    const testing::Model model = [=](graph::Graph& g) {
      const Value x = testing::trainable_samples(g, "x", {5, 4, 3});
      const Value y = conv_layer(
          Scope(g), x, {.channels = 4, .kernel = 3, .stride = 2, .deformable = deformable});
      g.output("y", scale(g, y, deformable ? 2 : 1));
      return mean(g, y);
    };
    return NamedTensors{{"y", testing::run_model(model, {}).at("output/y")}};
  };
  EXPECT_LT(testing::largest_relative_error(result(true), result(false)), 1e-6);
}

}  // namespace
}  // namespace lockstep::nn
