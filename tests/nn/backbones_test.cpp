#include "support/backbones.hpp"

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"

#include "support/harness.hpp"
#include "support/throws.hpp"

namespace lockstep::nn {
namespace {

using testing::backbone_named;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::throws_with;
using Renamings = std::map<std::string, std::string>;

/// A backbone, built on images of 70x33.
class BuiltBackbone {
 public:
  explicit BuiltBackbone(const std::string& name, const std::vector<std::string>& overrides = {})
      : backbone_(backbone_named(name, overrides)),
        maps_(backbone_->build(Scope(graph_),
                               graph_.input("images", {DType::f32, {2, 70, 33, 3}}))) {}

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
  /// The layers from each variable up to the heads.
  std::map<std::string, Index> depths() const {
    std::map<std::string, Index> all;
    for (const graph::Variable& variable : variables_.all()) all[variable.name] = variable.depth;
    return all;
  }
  /// Each map's stride, height and channels.
  std::vector<Shape> sizes() const {
    std::vector<Shape> all;
    all.reserve(maps_.size());
    for (const auto& [map, stride] : maps_) {
      all.push_back({stride, graph_.type(map).shape[1], graph_.type(map).shape[3]});
    }
    return all;
  }
  void expect_names(const Renamings& renamings) const {
    for (const auto& [given, name] : renamings) {
      EXPECT_EQ(backbone_->variable_name(given), name);
      if (!name.empty()) {
        EXPECT_THAT(names(), Contains(name));
      }
    }
  }
  const Backbone* operator->() const { return backbone_.get(); }

 private:
  graph::Variables variables_;
  graph::Graph graph_{variables_, {2, 1}, graph::Phase::training};
  std::unique_ptr<Backbone> backbone_;
  std::vector<FeatureMap> maps_;
};

TEST(Backbones, ResNetsHaveThePublishedParameterCounts) {
  EXPECT_EQ(BuiltBackbone("resnet18").parameters(), 11'176'512);
  EXPECT_EQ(BuiltBackbone("resnet34").parameters(), 21'284'672);
  EXPECT_EQ(BuiltBackbone("resnet50").parameters(), 23'508'032);
  EXPECT_EQ(BuiltBackbone("resnet101").parameters(), 42'500'160);
}

// timm's counts without a classifier.
TEST(Backbones, VitsAndConvNextsHaveThePublishedParameterCounts) {
  for (const auto& [name, count] : std::map<std::string, Index>{{"vit_tiny", 5'524'416},
                                                                {"vit_small", 21'665'664},
                                                                {"vit_base", 85'798'656},
                                                                {"vit_large", 303'301'632},
                                                                {"dinov2_small", 22'056'192},
                                                                {"dinov2_base", 86'579'712},
                                                                {"dinov2_large", 304'367'616},
                                                                {"convnext_atto", 3'374'520},
                                                                {"convnext_femto", 4'832'784},
                                                                {"convnext_pico", 8'532'672},
                                                                {"convnext_nano", 14'952'560},
                                                                {"convnext_tiny", 27'820'128},
                                                                {"convnext_small", 49'454'688},
                                                                {"convnext_base", 87'566'464},
                                                                {"convnext_large", 196'230'336}}) {
    EXPECT_EQ(BuiltBackbone(name).parameters(), count) << name;
  }
}

// timm's counts and fast-reid's, without a classifier.
TEST(Backbones, ResNeStsAndOsNetsHaveThePublishedParameterCounts) {
  for (const auto& [name, count] : std::map<std::string, Index>{{"resnest14", 8'562'688},
                                                                {"resnest26", 15'020'448},
                                                                {"resnest50", 25'434'240},
                                                                {"resnest101", 46'226'016},
                                                                {"resnest200", 68'152'544},
                                                                {"resnest269", 108'880'480},
                                                                {"osnet_x1_0", 1'905'828},
                                                                {"osnet_x0_75", 1'087'610},
                                                                {"osnet_x0_5", 497'426},
                                                                {"osnet_x0_25", 134'792}}) {
    EXPECT_EQ(BuiltBackbone(name).parameters(), count) << name;
  }
}

TEST(Backbones, EachBlockIsALayerAndTheStemIsBelowThem) {
  const std::map<std::string, std::map<std::string, Index>> cases{
      {"resnet50",
       {{"bn1.bias", 17}, {"layer1.0.downsample.1.bias", 16}, {"layer4.2.bn3.bias", 1}}},
      {"resnet18_vd", {{"conv1.conv1_3.norm.bias", 9}, {"res5.res5b.branch2b.norm.bias", 1}}},
      {"resnest26", {{"bn1.bias", 9}, {"layer2.0.conv2.fc1.bias", 6}, {"layer4.1.bn3.bias", 1}}},
      {"mobilenet_v3_small", {{"conv1.bn.bias", 12}, {"conv12.linear_conv.bn.bias", 1}}},
      {"osnet_x0_25", {{"conv1.bn.bias", 7}, {"conv2.2.0.bn.bias", 5}, {"conv5.bn.bias", 1}}}};
  for (const auto& [name, some] : cases) {
    const auto depths = BuiltBackbone(name).depths();
    EXPECT_THAT(depths, ::testing::IsSupersetOf(some)) << name;
    EXPECT_THAT(depths, ::testing::Each(::testing::Pair(::testing::_, ::testing::Ge(1)))) << name;
  }
  EXPECT_EQ(BuiltBackbone("resnet50", {"model.non_local=true"}).depths().at("NL_3.2.g.bias"), 4);
}

TEST(Backbones, ResNetVdHasPpYolosParameters) {
  const BuiltBackbone deep("resnet50_vd", {"model.deformable=[5]"});
  EXPECT_EQ(deep.parameters(), 23'900'593);
  EXPECT_THAT(deep.sizes(), ElementsAre(Shape{4, 18, 256}, Shape{8, 9, 512}, Shape{16, 5, 1024},
                                        Shape{32, 3, 2048}));
  EXPECT_THAT(deep.names(), Contains("res5.res5c.branch2b.conv_offset.bias"));
  EXPECT_EQ(BuiltBackbone("resnet18_vd").parameters(), 11'199'968);
}

TEST(Backbones, MobileNetV3HasPpYoloTinysParameters) {
  const BuiltBackbone tiny("mobilenet_v3_large", {"model.scale=0.5", "model.last_conv=false"});
  EXPECT_EQ(tiny.parameters(), 738'662);
  EXPECT_THAT(tiny.sizes(),
              ElementsAre(Shape{4, 18, 16}, Shape{8, 9, 24}, Shape{16, 5, 56}, Shape{32, 3, 80}));
}

TEST(Backbones, EachGivesTrueStridesAndKnowsItsOwnNames) {
  for (const BackboneKind& kind : backbone_kinds()) {
    for (const std::string& name : kind.names) {
      SCOPED_TRACE(name);
      const BuiltBackbone usual(name);
      for (const std::string& own : usual.names()) EXPECT_EQ(usual->variable_name(own), own);
      if (std::ranges::count(kind.keys, "model.last_stride", &config::Key::name) == 0) {
        // These round down, OSNet after a stem that rounds up.
        const Index side = name.starts_with("osnet") ? 72 : 70;
        for (const Shape& map : usual.sizes()) EXPECT_EQ(map[1], side / map[0]);
        continue;
      }
      const BuiltBackbone finer(name, {"model.last_stride=1"});
      for (const BuiltBackbone* built : {&usual, &finer}) {
        for (const Shape& map : built->sizes()) EXPECT_EQ(map[1], ceil_div(70, map[0]));
      }
      EXPECT_EQ(2 * finer.sizes().back()[0], usual.sizes().back()[0]);
      EXPECT_EQ(finer.names(), usual.names());
    }
  }
}

TEST(Backbones, WhatCannotBeBuiltIsRefused) {
  EXPECT_THAT([] { backbone_named("resnet8", {"model.deformable=[5]"}); },
              throws_with<BadInput>("--set: ", "stage 5, which resnet8 does not have"));
  EXPECT_THAT([] { register_backbone(*find_backbone("resnet8")); },
              throws_with<Failure>("resnet8 already"));
}

TEST(Backbones, ResNetVdKnowsItsPeersNames) {
  const BuiltBackbone built("resnet101_vd", {"model.deformable=[5]"});
  built.expect_names({
      {"fc.weight", ""},
      // PytorchOCR's two branches.
      {"conv1.1.bn.bias", "conv1.conv1_2.norm.bias"},
      {"stages.2.22.conv2.conv.weight", "res4.res4b22.branch2c.conv.weight"},
      {"stages.0.0.shortcut.conv.bn.weight", "res2.res2a.short.norm.weight"},
      {"stages.3.0.shortcut.conv.conv.weight", "res5.res5a.short.conv.conv.weight"},
      {"conv1_3._batch_norm.running_mean", "conv1.conv1_3.norm.running_mean"},
      {"stages.1.0.short._conv.weight", "res3.res3a.short.conv.conv.weight"},
      {"stages.3.1.conv1._conv.conv_dcn.weight", "res5.res5b.branch2b.conv.weight"},
      {"stages.3.1.conv1._conv.conv_offset.bias", "res5.res5b.branch2b.conv_offset.bias"},
      // timm.
      {"conv1.1.bias", "conv1.conv1_1.norm.bias"},
      {"layer3.1.bn1.running_var", "res4.res4b1.branch2a.norm.running_var"},
      // Paddle's static graphs.
      {"fc_0.w_0", ""},
      {"conv1_2_weights", "conv1.conv1_2.conv.weight"},
      {"bnv1_3_variance", "conv1.conv1_3.norm.running_var"},
      {"bn2a_branch1_scale", "res2.res2a.short.norm.weight"},
      {"res3a_branch1_weights", "res3.res3a.short.conv.conv.weight"},
      {"bn4b22_branch2c_offset", "res4.res4b22.branch2c.norm.bias"},
      {"res5b_branch2b_conv_offset.b_0", "res5.res5b.branch2b.conv_offset.bias"},
  });
  for (const std::string unknown : {"", "conv1.weight", "layer5.0.bn1.bias", "layer1.3.bn1.bias",
                                    "stages.99999999999999999999.0.x", "stages.1", "layer"}) {
    EXPECT_EQ(built->variable_name(unknown), unknown);
  }
}

TEST(Backbones, MobileNetV3KnowsItsPeersNamesAndLeavesOutWhatItsKeysDo) {
  BuiltBackbone("mobilenet_v3_large", {"model.last_conv=false"})
      .expect_names({{"stages.1.0.se.conv1.bias", "conv5.mid_se.conv1.bias"},
                     {"conv.bn.weight", "conv1.bn.weight"},
                     {"conv17.bn.running_mean", ""},
                     {"conv1_bn_mean", "conv1.bn.running_mean"},
                     {"conv12_depthwise_weights", "conv12.bottleneck_conv.conv.weight"},
                     {"conv5_se_2_offset", "conv5.mid_se.conv2.bias"}});
  const BuiltBackbone ungated("mobilenet_v3_large", {"model.squeeze_excite=false"});
  ungated.expect_names(
      {{"stages.1.0.se.conv1.bias", ""}, {"stages.3.3.bn.bias", "conv17.bn.bias"}});
  EXPECT_THAT(ungated->map_weights({{"stages.1.0.se.conv1.bias", {}}}).mismatch,
              HasSubstr("model.squeeze_excite"));
}

TEST(Blocks, ADeformableLayerStartsAsHalfAnOrdinaryOne) {
  const auto result = [](bool deformable) {
    const testing::Model model = [=](graph::Graph& g) {
      const Value x = testing::trainable_samples(g, "x", {5, 4, 3});
      const Value y =
          conv(Scope(g), x, {.channels = 4, .kernel = 3, .stride = 2, .deformable = deformable});
      g.output("y", scale(g, y, deformable ? 2 : 1));
      return mean(g, y);
    };
    return NamedTensors{{"y", testing::run_model(model, {}).at("output/y")}};
  };
  EXPECT_LT(testing::largest_relative_error(result(true), result(false)), 1e-6);
}

}  // namespace
}  // namespace lockstep::nn
