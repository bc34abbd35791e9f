// What a published model's config adds to a recipe. tests/peers checks the models themselves.

#include "lockstep/io/safetensors.hpp"

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* kThinVitConfig = R"({"architecture": "vit_tiny_patch16_224",
  "model_args": {"embed_dim": 16, "depth": 1, "num_heads": 2, "patch_size": 4},
  "pretrained_cfg": {"input_size": [3, 12, 12], "interpolation": "bicubic", "crop_pct": 0.75,
                     "mean": [0.5, 0.5, 0.5], "std": [0.25, 0.25, 0.25]}})";
constexpr const char* kResNetConfig = R"({"architecture": "resnet18", "pretrained_cfg":
  {"input_size": [3, 12, 12], "interpolation": "bicubic", "crop_pct": 0.75}})";

class NameAlone : public Workspace {
 protected:
  NameAlone() : Workspace("classify") { write_recipe(""); }

  void write_recipe(const std::string& more) const {
    dir_.write("recipe.yaml", "task: classify\nbatch: 8\nsteps: 2\n" + more);
  }

  static std::string cached(const std::string& file) {
    return "hub/models--org--net/snapshots/c0/" + file;
  }

  /// Puts the weights of a model with these settings into the cache, as org/net.
  void publish(const Words& settings) const {
    ASSERT_THAT(train("source", set(settings + Words{"steps=1"})), succeeds());
    ASSERT_THAT(lockstep({"export", "source", "--out", "own.safetensors"}), succeeds());
    dir_.write("hub/models--org--net/refs/main", "c0");
    dir_.write(cached("model.safetensors"),
               io::safetensors_bytes(io::read_safetensors(dir_ / "own.safetensors"), {}));
  }

  void publish_vit() const {
    publish({"model.backbone=vit_tiny", "model.width=16", "model.depth=1", "model.heads=2",
             "model.patch=4", "model.position_grid=[3,3]", "image.size=[12,12]"});
    dir_.write(cached("config.json"), kThinVitConfig);
  }

  Outcome plan(const Words& settings) const {
    return lockstep(Words{"plan", "recipe.yaml", "--threads", "1"} + set(settings));
  }

  const Words by_name_ = set({"model.weights=org/net"});
};

TEST_F(NameAlone, ANameIsEnoughAndAResumeNeedsNoHub) {
  publish_vit();
  ASSERT_THAT(train("whole", by_name_, 2),
              succeeds({"From the config of org/net: model.backbone vit_tiny", "model.heads 2",
                        "image.std [0.25,0.25,0.25]", "image.size [12,12]", "loaded all"}));
  EXPECT_THAT(contents_of(dir_ / "whole/recipe.yaml"), HasSubstr("crop_fraction: 0.75"));
  ASSERT_THAT(train("parts", by_name_ + Words{"--stop-after", "1"}), succeeds());
  std::filesystem::remove_all(dir_ / "hub");
  ASSERT_THAT(train("parts", by_name_), succeeds({"Resuming after step 1"}));
  EXPECT_TRUE(identical("whole", "parts"));
  EXPECT_THAT(lockstep(evaluating("parts", "scores.h5")), succeeds());
  EXPECT_THAT(train("parts", by_name_ + Words{"--restart"}), fails_with(2, {"lockstep download"}));
  for (const std::string own : {"whole", "own.safetensors"}) {
    EXPECT_THAT(plan({"model.weights=" + own}), succeeds({"model.heads 2", "image.size [12,12]"}));
  }
}

TEST_F(NameAlone, WhatIsStatedWinsUnlessItWasForOtherWeights) {
  publish_vit();
  const std::string halves = "image.std=[0.5,0.5,0.5]";
  ASSERT_THAT(
      train("run", by_name_ + set({"image.size=[8,16]", halves, "image.crop_fraction=null"})),
      succeeds({"otherwise than org/net expects"}));
  EXPECT_THAT(contents_of(dir_ / "run/recipe.yaml"),
              AllOf(HasSubstr("size: [8, 16]"), HasSubstr("std: [0.5, 0.5, 0.5]"),
                    Not(HasSubstr("crop_fraction"))));

  write_recipe("model.weights: org/other\nimage.std: [0.5, 0.5, 0.5]");
  EXPECT_THAT(train("other", by_name_),
              fails_with(2, {"recipe.yaml:5", "--set 'image.std=[0.25,0.25,0.25]'"}));
  write_recipe("model.backbone: resnet18");
  EXPECT_THAT(train("other", by_name_),
              fails_with(2, {"recipe.yaml:4", "--set model.backbone=vit_tiny"}));
  write_recipe("model.backbone: vit_tiny");
  std::filesystem::remove(dir_ / cached("config.json"));
  EXPECT_THAT(train("other", by_name_), fails_with(2, {"config.json", "lockstep download"}));
}

TEST_F(NameAlone, AVitWithoutAConfigNeedsItsNormalisation) {
  dir_.write("bare/weights.pth", "");
  const Words bare{"model.weights=bare/weights.pth", "model.backbone=vit_tiny", "model.depth=1"};
  EXPECT_THAT(plan(bare), fails_with(2, {"without a config.json", "image.mean=[0.5,0.5,0.5]"}));
  EXPECT_THAT(plan(bare + Words{"image.mean=[0.485,0.456,0.406]"}), succeeds());
}

TEST_F(NameAlone, AResNetRecipeTrainsAlikeWithAndWithoutTheConfig) {
  write_recipe("model: {backbone: resnet18, width: 2}\nimage.size: [16, 16]");
  publish({});
  ASSERT_THAT(train("without", by_name_), succeeds({"out of reach"}));
  dir_.write(cached("config.json"), kResNetConfig);
  ASSERT_THAT(train("with", by_name_), succeeds());
  EXPECT_EQ(contents_of(dir_ / "with/recipe.yaml"), contents_of(dir_ / "without/recipe.yaml"));
}

TEST_F(NameAlone, TheDefaultBackboneTakesItsInputFromTheConfigToo) {
  const Words thin{"model.width=2", "model.blocks=[1,1,1,1]"};
  publish(thin + Words{"image.size=[16,16]"});
  std::string config = kResNetConfig;
  dir_.write(cached("config.json"), config.replace(config.find("resnet18"), 8, "resnet50"));
  ASSERT_THAT(train("run", by_name_ + set(thin) + Words{"--stop-after", "1"}),
              succeeds({"image.crop_fraction 0.75"}));
  EXPECT_THAT(train("run", by_name_ + set(thin)), succeeds({"Resuming after step 1"}));
}

TEST_F(NameAlone, AFolderWithAnExportDescribesItselfAndAMisspeltNameIsRefused) {
  publish({"model.backbone=resnet18", "model.width=2", "image.size=[16,16]"});
  dir_.write("folder/model.safetensors", contents_of(dir_ / "own.safetensors"));
  dir_.write("folder/config.json", kThinVitConfig);
  EXPECT_THAT(plan({"model.weights=folder"}), succeeds({"model.backbone resnet18"}));
  EXPECT_THAT(plan({"model.weights=convnext_atto"}), fails_with(2, {"timm/resnet50.a1_in1k"}));
}

TEST_F(NameAlone, WhatCannotBeBuiltIsRefusedByName) {
  const auto of_timm = [](const std::string& name, const std::string& more = "") {
    return fmt::format(R"({{"architecture": "{}", "pretrained_cfg": {{}}{}}})", name, more);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model_type": "dinov2", "use_swiglu_ffn": true})", "use_swiglu_ffn true"},
      {R"({"model_type": "vit", "hidden_act": "relu"})", R"(hidden_act "relu")"},
      {R"({"model_type": "convnextv2"})", "architecture convnextv2"},
      {R"({"model_type": "vit", "hidden_size": 1e30})", "for a size or a count"},
      {R"({"model_type": "vit", "qkv_bias": "yes"})", "config.json cannot be read"},
      {R"({"model_type": "vit")", "config.json cannot be read"},
      {of_timm("vit_base_patch16_224", R"(, "global_pool": "avg")"), R"(global_pool "avg")"},
      {of_timm("vit_base_patch16_224", R"(, "model_args": {"qk_norm": true})"), "qk_norm true"},
      {of_timm("vit_giant_patch14_dinov2"), "architecture vit_giant_patch14_dinov2"},
      {of_timm("vit_base_patch16_clip_224"), "architecture vit_base_patch16_clip_224"},
      {of_timm("convnextv2_atto"), "architecture convnextv2_atto"}};
  dir_.write("model/weights.pth", "");
  for (const auto& [config, words] : cases) {
    dir_.write("model/config.json", config);
    EXPECT_THAT(train("run", set({"model.weights=model/weights.pth"})), fails_with(2, {words}));
  }
}

TEST_F(NameAlone, TimmsDinov2StartsAt224Pixels) {
  dir_.write("model/config.json", R"({"architecture": "vit_small_patch14_reg4_dinov2",
    "model_args": {"depth": 1}, "pretrained_cfg": {"input_size": [3, 518, 518], "crop_pct": 1}})");
  EXPECT_THAT(plan({"model.weights=model"}),
              succeeds({"dinov2_small", "model.registers 4", "model.position_grid [37,37]",
                        "image.size [224,224]", "image.crop_fraction 0.875"}));
}

}  // namespace
}  // namespace lockstep::testing
