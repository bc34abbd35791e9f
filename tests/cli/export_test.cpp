// What other packages make of the exports is checked in tests/peers/test_export.py.

#include <algorithm>
#include <filesystem>

#include "lockstep/graph/unused.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/exporter.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class Export : public Workspace {
 protected:
  Export() : Workspace("classify") {}

  Outcome write(const std::string& out, const Words& more = {}, int ranks = 0) const {
    return lockstep(Words{"export", "run", "--out", out} + more, {.ranks = ranks});
  }
  std::string contents(const std::string& file) const { return io::read_file(dir_ / file); }
};

TEST_F(Export, GivesTheAverageAndTheSameBytesWithoutTheData) {
  ASSERT_THAT(train("run", set({"ema.decay=0.9"})), succeeds());
  fs::remove_all(dir_ / "data");
  ASSERT_THAT(write("a.onnx"), succeeds({"Wrote a.onnx"}));
  ASSERT_THAT(write("new/b.onnx", {"--triton", "models/b"}, 2), succeeds({"config.pbtxt"}));
  EXPECT_TRUE(contents("a.onnx") == contents("new/b.onnx"));
  EXPECT_THAT(contents("models/b/config.pbtxt"), HasSubstr(R"(label_filename: "labels.txt")"));

  ASSERT_THAT(write("a.safetensors"), succeeds());
  const Tensor exported = io::read_safetensors(dir_ / "a.safetensors").at("fc.weight");
  EXPECT_EQ(exported, open("run/checkpoint.h5").read("model/fc.weight"));
  EXPECT_NE(exported, open("run/checkpoint.h5").read("optimizer/trained/fc.weight"));
}

TEST_F(Export, RefusesWhatItCannotDoAndLosesNoFile) {
  ASSERT_THAT(train("run", {"--stop-after", "1"}), succeeds());
  EXPECT_THAT(write("m.pt"), fails_with(2, {".onnx", ".safetensors"}));
  EXPECT_THAT(write("m.safetensors", {"--triton", "m"}), fails_with(2, {"--triton"}));
  EXPECT_THAT(write("m.onnx", set({"model.backbone=resnet18"})), fails_with(2, {"differ in"}));
  EXPECT_THAT(write("recipe.yaml/m.onnx"), fails_with(2, {"recipe.yaml is a file"}));

  dir_.write("served/config.pbtxt", "tuned by its owner");
  EXPECT_THAT(write("m.onnx", {"--triton", "served"}), fails_with(2, {"config.pbtxt", "--force"}));
  EXPECT_EQ(contents("served/config.pbtxt"), "tuned by its owner");
  EXPECT_FALSE(fs::exists(dir_ / "m.onnx"));
  EXPECT_THAT(write("m.onnx", {"--triton", "served", "--force"}), succeeds());
  EXPECT_THAT(write("m.onnx", {"--triton", "served"}), succeeds());
}

TEST_F(Export, WritesNoConfigThatTimmWouldComputeSomethingElseWith) {
  const Words vit = set(
      {"steps=1", "model.backbone=vit_tiny", "model.width=8", "model.depth=1", "model.patch=4"});
  ASSERT_THAT(train("run", vit + set({"model.patch_stride=2"})), succeeds());
  ASSERT_THAT(write("a/model.safetensors"), succeeds({"No config.json", "model.patch_stride"}));
  EXPECT_FALSE(fs::exists(dir_ / "a/config.json"));
  EXPECT_EQ(io::read_safetensors(dir_ / "a/model.safetensors").at("pos_embed"),
            open("run/best.h5").read("model/pos_embed"));

  const Words side_by_side = set({"model.patch_stride=4"});
  ASSERT_THAT(write("b/model.safetensors", side_by_side), succeeds({"Wrote b/config.json"}));
  EXPECT_THAT(write("b/model.safetensors", {"--force"}), fails_with(2, {"Remove that config"}));
  EXPECT_THAT(write("c/model.safetensors", side_by_side + set({"image.test_crop_from=[32,9]"})),
              succeeds({"No config.json", "image.test_crop_from"}));
}

TEST_F(Export, WeightsThatAreScaledForTimmRefuseTheRecipeThatTheyHad) {
  ASSERT_THAT(
      train("run", set({"steps=1", "model.backbone=vit_tiny", "model.width=8", "model.depth=1",
                        "model.patch=4", "model.norm_epsilon=1e-5", "model.score_scale=0.1"})),
      succeeds());
  ASSERT_THAT(write("model.safetensors"), succeeds({"tokens are scaled"}));
  ASSERT_THAT(write("plain.safetensors"), succeeds());
  const Words evaluate = evaluating("run/recipe.yaml", "e.h5");
  EXPECT_THAT(lockstep(evaluate + set({"model.weights=model.safetensors"})),
              fails_with(2, {"model.norm_epsilon=1.0e-06", "model.score_scale=0.35"}));
  EXPECT_THAT(lockstep(evaluate + set({"model.weights=plain.safetensors"})),
              succeeds({result<std::string>("run", "fingerprint")}));
}

/// Each tensor starts with its number.
NamedTensors marked_weights(const tasks::Task& task) {
  graph::Variables variables;
  tasks::prediction_graph(task, variables);
  NamedTensors weights;
  for (const graph::Variable& variable : variables.all()) {
    if (is_unused(variable)) continue;
    Tensor tensor = Tensor::zeros(DType::f32, variable.shape);
    tensor.as<float>()[0] = static_cast<float>(weights.size());
    weights[variable.name] = std::move(tensor);
  }
  return weights;
}

TEST(ExportedWeights, AreTakenBackByEveryBackboneOfEveryTask) {
  for (const std::string& name : tasks::task_names()) {
    const std::vector<config::Key> keys = tasks::task_keys(name);
    const Words backbones = std::ranges::find(keys, "model.backbone", &config::Key::name)->choices;
    ASSERT_FALSE(backbones.empty()) << name;
    for (const std::string& backbone : backbones) {
      // That one has no layers but a recipe's.
      if (backbone == "darknet") continue;
      const bool vit = backbone.starts_with("vit") || backbone.starts_with("dinov2");
      // Those have no map at a stride of 32.
      if ((vit || backbone.starts_with("osnet") || backbone == "resnet8") &&
          (name == "detect" || name == "text"))
        continue;
      // Their later blocks have no new names, and would take gigabytes.
      Words fewer_blocks;
      if (vit) fewer_blocks = {"model.depth=1"};
      if (backbone.starts_with("convnext") || backbone.starts_with("resnest"))
        fewer_blocks = {"model.blocks=[1, 1, 1, 1]"};
      const config::Recipe recipe = run::parse_recipe(
          fmt::format("{{task: {}, batch: 8, model.backbone: {}}}", name, backbone), "recipe",
          fewer_blocks);
      const auto task = tasks::make_task(recipe, {3});
      const NamedTensors ours = marked_weights(*task);
      const auto for_peer = task->exporter()->for_peer;
      EXPECT_TRUE(task->map_weights(for_peer ? for_peer(ours) : ours).tensors == ours)
          << name << ' ' << backbone;
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
