#include <algorithm>

#include "support/cuda.hpp"
#include "support/harness.hpp"
#include "support/task_recipe.hpp"
#include "support/throws.hpp"
#include "tasks/detect/ppyolo/keys.hpp"
#include "tasks/detect/ppyolo/legacy_names.hpp"
#include "tasks/random_truths.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

using ::testing::ElementsAre;
using testing::throws_with;
using Words = std::vector<std::string>;

/// An IoU-aware loss holds its target constant, which finite differences cannot.
testing::Model ppyolo_loss_model(bool iou_aware) {
  return [=](graph::Graph& graph) {
    const std::vector<Anchor> anchors{{0.3F, 0.3F}, {0.6F, 0.5F}, {0.4F, 0.8F}};
    const YoloLevel level{testing::trainable_samples(graph, "logits", {2, 3, iou_aware ? 16 : 14}),
                          {anchors[1], anchors[2]},
                          1.05F,
                          iou_aware};
    const LossOptions options{.ignore_iou = iou_aware ? 0.5F : 1,
                              .smoothing = 0.1F,
                              .iou_weight = 2.5F,
                              .iou_kind = OverlapKind::diou};
    return mean(graph,
                level_loss(graph, level, random_truths(graph), {anchors, {1, 2}, 0.4F}, options));
  };
}

TEST(PpYoloLoss, GradientsMatchFiniteDifferences) {
  testing::expect_gradients_match_finite_differences(ppyolo_loss_model(false));
}

TEST(PpYoloLoss, HasTheSameBitsOnAnyRanksAndThreads) {
  testing::expect_same_bits_on_any_ranks(ppyolo_loss_model(true));
}

using PpYoloLossOnCuda = testing::CudaTest;
TEST_F(PpYoloLossOnCuda, AgreesWithTheCpu) {
  testing::expect_gpu_like_cpu(ppyolo_loss_model(true));
  testing::expect_same_bits_on_any_ranks(ppyolo_loss_model(true), testing::Executor::cuda);
}

config::Recipe recipe_with(const Words& overrides) {
  return testing::task_recipe(
      "{task: detect, batch: 4, model.backbone: resnet18_vd, image.size: [96, 128]}", overrides);
}

TEST(PpYolo, RefusesKeysThatDoNotFitTogether) {
  for (const auto& [assignment, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"augment.sizes=[320, 300]", "has 300, but needs multiples"},
           {"model.strides=[32, 8]", "must be a run"},
           {"model.anchors=[1, 2, 3, 4]", "has 2 anchors, but the 3 levels"},
           {"model.masks=[0, 1, 9]", "names anchor 9"},
           {"augment.transforms=[flip, mixup]", "mixup first"},
           {"augment.crop.scale=[0.9, 0.2]", "smaller number first"},
           {"model.drop_block.size=4", "must be odd"}}) {
    const config::Recipe recipe = recipe_with({assignment});
    EXPECT_THAT([&] { make_task(recipe, {.classes = 3}); },
                throws_with<BadInput>("--set", complaint));
  }
}

TEST(PpYolo, KnowsTheNamesOfTheStaticGraphs) {
  for (const auto& [legacy, modern] : std::vector<std::pair<std::string, std::string>>{
           {"yolo_block.0.1.0.bn.var",
            "neck.yolo_block.0.conv_module.conv2.conv.batch_norm._variance"},
           {"yolo_block.2.1.1.conv.weights", "neck.yolo_block.2.conv_module.conv3.conv.weight"},
           {"yolo_block.0.1.spp.conv.conv.weights",
            "neck.yolo_block.0.conv_module.spp.conv.conv.weight"},
           {"yolo_block.1.2.bn.scale",
            "neck.yolo_block.1.conv_module.route.conv.batch_norm.weight"},
           {"yolo_block.1.tip.conv.weights", "neck.yolo_block.1.tip.conv.conv.weight"},
           {"yolo_transition.0.bn.offset", "neck.yolo_transition.0.batch_norm.bias"},
           {"yolo_output.2.conv.bias", "yolo_head.yolo_output.2.bias"}}) {
    EXPECT_EQ(from_legacy(legacy, true), modern);
    EXPECT_EQ(from_legacy(modern, true), std::nullopt) << modern;
  }
}

TEST(PpYolo, OnlyAWholeModelMustBringItsNeck) {
  const config::Recipe recipe = recipe_with({"model.neck.coordinates=paddle"});
  const auto task = make_task(recipe, {.classes = 3});
  const std::string neck = "neck.yolo_transition.0.conv.weight";
  const Pretrained backbone = task->map_weights({{"bnv1_1_mean", {}}, {"fc_0.w_0", {}}});
  EXPECT_THAT(backbone.tensors,
              ElementsAre(::testing::Key("backbone.conv1.conv1_1.norm.running_mean")));
  EXPECT_TRUE(backbone.optional(neck));
  EXPECT_FALSE(backbone.optional("backbone.conv1.conv1_1.conv.weight"));

  const Pretrained whole = task->map_weights({{"yolo_block.0.tip.bn.var", {}}});
  EXPECT_FALSE(whole.optional(neck));
  EXPECT_TRUE(whole.optional("yolo_head.yolo_output.0.bias"));
  EXPECT_THAT(backbone.structure, ElementsAre());
  EXPECT_EQ(whole.structure.at("model.neck.coordinates"), "symmetric");
  const Pretrained modern =
      task->map_weights({{"neck.yolo_transition.0.batch_norm._variance", {}}});
  EXPECT_EQ(modern.structure.at("model.neck.coordinates"), "paddle");
}

}  // namespace
}  // namespace lockstep::tasks::detect::ppyolo
